"""The tool gateway, and the kinds of tool behind it."""
