"""Budgets, approvals and retries: the rules that the model gateway and the tool gateway both apply."""
