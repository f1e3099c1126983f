"""Offline tests of workflows: the ordinary engine, with scripted replies, results and decisions."""
