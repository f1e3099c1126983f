"""Runs a workflow once for each row of a file."""
