"""Start, resume, approve and query runs. The commands and the Python API both build on this package."""
