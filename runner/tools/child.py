"""Re-exports `Child` for the sandbox."""

from runner.tools.subprocesses import Child

__all__ = ["Child"]
