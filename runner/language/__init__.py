"""YAML in, checked workflow out. Nothing past this package sees raw YAML."""
