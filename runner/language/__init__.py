"""Parses YAML files into checked workflows. Code outside this package works with the parsed result."""
