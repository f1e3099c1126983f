"""Scores variants of a workflow on a data set, and compares them."""
