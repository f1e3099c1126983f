"""The embedded model, `local/REPO_OR_FOLDER`: no key and no server.

Its libraries take seconds to import and may be absent, so `backend` imports the modules that use them only on demand.
"""

from runner.models.local.backend import LocalBackend

__all__ = ["LocalBackend"]
