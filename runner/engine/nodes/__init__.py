"""The kinds of node. `runner.engine.steps` dispatches to them."""
