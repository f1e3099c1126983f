"""Tell which unfinished nodes a run has left behind after an edit, such as a failed node that was deleted."""

from runner.journal.events import ErrorCaught, Event, NodeFinished, NodeStarted, RunFinished, RunResumed
from runner.journal.paths import enclosing_paths


class UnreachedNodes:
    """A resume starts each unfinished node again when it reaches it. The web page's `steps.js` has the same rule."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._failed: set[str] = set()
        self._caught: set[str] = set()
        self._to_restart: set[str] = set()

    def add(self, event: Event) -> None:
        match event:
            case NodeStarted():
                self._forget(event.path)
            case NodeFinished():
                self._forget(event.path)
                if event.status == "failed":
                    self._failed.add(event.path)
                elif event.status in ("paused", "limit"):
                    self._to_restart.add(event.path)
            case ErrorCaught():
                self._caught.add(event.path)
            case RunFinished(status="failed"):
                self._to_restart.update(path for path in self._failed if not self._is_settled(path))
            case RunResumed() if event.texts:
                self.paths |= self._to_restart

    def _forget(self, path: str) -> None:
        self.paths.discard(path)
        self._failed.discard(path)
        self._to_restart.discard(path)

    def _is_settled(self, path: str) -> bool:
        """Return whether a failure is part of an outcome that a resume may replay without reaching the node."""
        return "#" in path or not self._caught.isdisjoint(enclosing_paths(path)[:-1])
