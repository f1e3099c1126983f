"""Who owns a run in PostgreSQL.

Each lease has a fencing number that no other ever has, and an event is stored only where that number matches.
So an owner that was frozen or cut off can record nothing once another has taken over. Time is the server's alone.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from runner.errors import JournalError
from runner.journal.postgres_connection import PostgresConnection

LEASE_SECONDS = 15.0
"""How long a silent owner keeps a run. One whose connection has closed loses it at once."""

_LIVE = "leases.until > now() and leases.pid in (select pid from pg_stat_activity)"
_UNTIL = "now() + make_interval(secs => %(seconds)s)"
_TAKE = (
    f"insert into leases values (%(run)s, %(fence)s, {_UNTIL}, pg_backend_pid(), 0) on conflict (run) do update"
    " set fence = excluded.fence, until = excluded.until, pid = excluded.pid, written = 0"
    f" where leases.fence = excluded.fence or not ({_LIVE}) returning 1"
)
_RENEW = f"update leases set until = {_UNTIL}, pid = pg_backend_pid() where fence = any(%(fences)s) returning fence"


@dataclass
class Lease:
    fence: int
    written: int = 0
    """How many appends it has made. The server counts too, which tells a repeat, and a server that lost some."""
    is_lost: bool = False


class Leases:
    def __init__(self, link: PostgresConnection) -> None:
        self._link = link
        self.held: dict[str, Lease] = {}
        self._closed = threading.Event()
        self._keeper: threading.Thread | None = None

    @contextmanager
    def owning(self, run: str, patience: float) -> Iterator[bool]:
        ((fence,),) = self._link.rows("select nextval('fences')")
        deadline = time.monotonic() + patience
        while run in self.held or not self._link.rows(_TAKE, {"run": run, "fence": fence, "seconds": LEASE_SECONDS}):
            if run in self.held or time.monotonic() >= deadline:
                yield False
                return
            time.sleep(0.05)
        self.held[run] = lease = Lease(fence)
        if self._keeper is None:
            self._keeper = threading.Thread(target=self._keep, daemon=True)
            self._keeper.start()
        try:
            yield True
        finally:
            del self.held[run]
            with suppress(JournalError):
                if not lease.is_lost:  # else it lapses, and the server may be away
                    self._link.rows("delete from leases where run = %s and fence = %s", [run, fence])

    def owned_among(self, runs: Iterable[str]) -> set[str]:
        found = self._link.rows(f"select run from leases where run = any(%s) and {_LIVE}", [list(runs)])
        return {run for (run,) in found}

    def renew(self, leases: list[Lease]) -> bool:
        """Whether all of them still hold."""
        fences = [lease.fence for lease in leases]
        return len(self._link.rows(_RENEW, {"fences": fences, "seconds": LEASE_SECONDS})) == len(fences)

    def _keep(self) -> None:
        """In a thread, since a tool may block the event loop for longer than a lease lasts."""
        while not self._closed.wait(LEASE_SECONDS / 5):
            with suppress(JournalError):
                if leases := [lease for lease in list(self.held.values()) if not lease.is_lost]:
                    self.renew(leases)

    def close(self) -> None:
        self._closed.set()
