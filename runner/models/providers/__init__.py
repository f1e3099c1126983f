"""The wire formats of the providers that the direct backend calls. Each module translates requests and replies."""
