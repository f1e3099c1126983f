"""The worst-case cost of a run, computed from the checked workflow alone. No user code, model or tool is called."""
