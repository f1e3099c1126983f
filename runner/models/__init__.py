"""The model gateway and its backends."""
