"""Runs code that nobody has read, away from the user's files, environment and network."""
