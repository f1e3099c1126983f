"""Diagrams of a checked workflow. `elements` decides what to draw, and `mermaid` and `svg` render it."""
