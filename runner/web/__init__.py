"""`runner ui`: a JSON API over `runner.api`, and a page that is built on it."""
