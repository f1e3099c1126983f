"""Runs untrusted Python code with no access to the user's files, environment or network."""
