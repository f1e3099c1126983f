"""The most that a run can take, from the checked workflow alone. No user code runs here, and nothing is called."""
