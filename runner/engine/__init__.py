"""Walks a checked workflow. It does no I/O: it asks the gateways for outcomes."""
