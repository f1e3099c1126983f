"""The Python API, which the commands use too. `runner` itself exports the public part."""
