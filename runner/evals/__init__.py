"""Score variants of a workflow on a dataset, and compare them."""
