"""`runner ui`: a JSON API over `runner.runtime`, and a web page that uses it."""
