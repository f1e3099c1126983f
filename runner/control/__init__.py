"""Budgets, approvals and retries: the rules that both gateways apply."""
