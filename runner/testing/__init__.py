"""Offline tests of workflows: the real engine, with scripted model replies, tool results and decisions."""
