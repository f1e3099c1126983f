"""Run locks in PostgreSQL, as leases.

Each lease has a unique fencing token, and an event is stored only if the token matches. So an owner that was frozen or
disconnected cannot store anything after another has taken over. Only the server's clock is used.
"""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from runner import log
from runner.errors import JournalError
from runner.journal.postgres_connection import PostgresConnection

LEASE_SECONDS = 15.0
"""How long an unresponsive owner keeps a run. An owner whose connection has closed loses it at once."""

_RENEWALS_PER_LEASE = 5
_POLL_INTERVAL = 0.05

_IS_LIVE = "leases.until > now() and leases.pid in (select pid from pg_stat_activity)"
_EXPIRY = "now() + make_interval(secs => %(seconds)s)"
_ACQUIRE = (
    f"insert into leases values (%(run)s, %(fence)s, {_EXPIRY}, pg_backend_pid(), 0) on conflict (run) do update"
    " set fence = excluded.fence, until = excluded.until, pid = excluded.pid, written = 0"
    f" where leases.fence = excluded.fence or not ({_IS_LIVE}) returning 1"
)
_RENEW = f"update leases set until = {_EXPIRY}, pid = pg_backend_pid() where fence = any(%(fences)s) returning fence"


@dataclass
class Lease:
    fence: int
    written: int = 0
    """The number of appends. The server counts them too, which reveals a repeated append and a server that lost one."""
    is_lost: bool = False


class Leases:
    def __init__(self, connection: PostgresConnection) -> None:
        self.held: dict[str, Lease] = {}
        self._connection = connection
        self._closed = threading.Event()
        self._renewer: threading.Thread | None = None

    @contextmanager
    def lock(self, run: str, timeout: float) -> Iterator[bool]:
        lease = self._acquire(run, timeout)
        if lease is None:
            yield False
            return
        try:
            yield True
        finally:
            self._release(run, lease)

    def locked_among(self, runs: Iterable[str]) -> set[str]:
        rows = self._connection.execute(f"select run from leases where run = any(%s) and {_IS_LIVE}", [list(runs)])
        return {run for (run,) in rows}

    def renew(self, leases: Sequence[Lease]) -> bool:
        """Extend the leases, and return whether all of them are still ours."""
        fences = [lease.fence for lease in leases]
        renewed = self._connection.execute(_RENEW, {"fences": fences, "seconds": LEASE_SECONDS})
        return len(renewed) == len(fences)

    def close(self) -> None:
        self._closed.set()

    def _acquire(self, run: str, timeout: float) -> Lease | None:
        if run in self.held:
            return None
        fence = self._connection.execute("select nextval('fences')")[0][0]
        deadline = time.monotonic() + timeout
        while not self._connection.execute(_ACQUIRE, {"run": run, "fence": fence, "seconds": LEASE_SECONDS}):
            if time.monotonic() >= deadline:
                log.debug("lease held by another process", run=run)
                return None
            time.sleep(_POLL_INTERVAL)
        lease = Lease(fence)
        self.held[run] = lease
        log.debug("lease acquired", run=run, fence=fence)
        if self._renewer is None:
            self._renewer = threading.Thread(target=self._renew_periodically, name="lease renewal", daemon=True)
            self._renewer.start()
        return lease

    def _release(self, run: str, lease: Lease) -> None:
        del self.held[run]
        if lease.is_lost:  # The server may be unavailable, so let the lease expire.
            return
        with suppress(JournalError):
            self._connection.execute("delete from leases where run = %s and fence = %s", [run, lease.fence])
            log.debug("lease released", run=run, fence=lease.fence)

    def _renew_periodically(self) -> None:
        """Run in a thread, because a tool may block the event loop for longer than a lease lasts."""
        while not self._closed.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            leases = [lease for lease in self.held.copy().values() if not lease.is_lost]
            if leases:
                with suppress(JournalError):
                    self.renew(leases)
