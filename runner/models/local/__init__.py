"""The embedded model, `local/REPO_OR_FOLDER`, which runs in this process and needs no API key or server.

Its libraries take seconds to import and may not be installed, so `backend` imports the modules that use them lazily.
"""

from runner.models.local.backend import LocalBackend

__all__ = ["LocalBackend"]
