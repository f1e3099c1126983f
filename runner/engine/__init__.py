"""Execute a checked workflow. The engine does no I/O of its own: it asks the gateways for outcomes."""
