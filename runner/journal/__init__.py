"""The append-only record of every run. Logs, resume, approvals and spend are all derived from it."""
