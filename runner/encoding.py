"""Turns the bytes of a file or an HTTP reply into text."""
