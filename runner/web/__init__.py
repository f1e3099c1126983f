"""`runner ui`: a JSON API over `runner.runtime`, and a page that is built on it."""
