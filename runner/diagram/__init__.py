"""Pictures of a checked workflow: one diagram, written as Mermaid or as SVG."""
