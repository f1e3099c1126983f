"""All that is known of a run, as its events tell it. A live run and a resumed one build it the same way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from runner.errors import CorruptJournalError
from runner.journal.events import Event, enclosing_paths, seconds_between
from runner.json_data import Json, digest
from runner.language.risk import has_side_effects

_COUNTS = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
SUMMED = (*_COUNTS, "usd")


@dataclass(slots=True)
class Spend:
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: bool = False
    seconds: float = 0.0

    def add(self, other: "Spend") -> None:
        """All but the time, since runs overlap."""
        for key in SUMMED:
            setattr(self, key, getattr(self, key) + getattr(other, key))
        self.unpriced |= other.unpriced

    def usage(self) -> dict[str, Json]:
        counts = {key: getattr(self, key) for key in _COUNTS}
        return counts | {"usd": None if self.unpriced else round(self.usd, 10), "seconds": round(self.seconds, 3)}


@dataclass(slots=True)
class ToolCallState:
    """One place at which a tool is called."""

    attempts: Counter[str] = field(default_factory=Counter)
    outcomes: dict[str, Event] = field(default_factory=dict)
    """The last word on each request, by its fingerprint."""
    fired: list[Event] = field(default_factory=list)
    """The intents of the writes that ran here, or may have."""
    in_doubt: bool = False
    """Whether the last of those may or may not have taken effect."""


def reply_of(event: Event) -> dict[str, Json]:
    """The message that a `model.replied` holds."""
    extras = {key: event[key] for key in ("calls", "native") if event.get(key)}
    return {"role": "assistant", "content": event["reply"], **extras}


def messages_stored_by(event: Event) -> list[Json]:
    """In the order of their numbers."""
    if event["event"] == "model.called":
        return [part for part in event["messages"] if "role" in part]
    return [reply_of(event)] if event["event"] == "model.replied" else []


def messages_sent(called: Event, stored: list[Json]) -> list[Json]:
    parts = ([part] if "role" in part else stored[part["from"] : part["to"] + 1] for part in called["messages"])
    return [message for part in parts for message in part]


class RunState:
    def __init__(self, events: Iterable[Event] = (), inherited: Iterable[str] = ()) -> None:
        """`inherited` has the digests of the messages that a thread's earlier runs hold."""
        self.start: Event = {}
        self.options: dict[str, Json] = {}
        self.texts: dict[str, str] = {}
        self.parcels: dict[str, Json] = {}
        """The files that travel with it: its `workflow` with that file's `origin`, and its `inputs` by their paths."""
        self.edited = False
        self.end: Event | None = None
        """The `run.finished` that is the last word, if there is one."""
        self.spent: defaultdict[str, Spend] = defaultdict(Spend)
        """By path, with all that lies inside it."""
        self.shared: list[Spend] = []
        """A batch's accounts, which are charged too from the moment that they are set."""
        self.nodes: dict[str, Event] = {}
        self.entered: set[str] = set()
        """The rounds, items and files in which a node has started."""
        self.rounds: dict[str, Event] = {}
        self.caught: dict[str, Event] = {}
        self.to_retry: set[str] = set()
        """The paths whose failure ended the run. Their recorded failures are not taken again."""
        self.replies: dict[tuple[str, int, str], Event] = {}
        self.sites: defaultdict[tuple[str, str], ToolCallState] = defaultdict(ToolCallState)
        self.requests: dict[str, Event] = {}
        self.decisions: dict[str, Event] = {}
        self.files: dict[str, dict[str, str]] = {}
        self.messages: dict[str, int] = {}
        """The number of each stored message, by its digest."""
        self._message_count = 0
        self._waiting: set[str] = set()
        self._unused: list[str] = []
        """The caught failures since the last call or question, on which nothing builds yet."""
        self._open: dict[str, str] = {}
        self._last_time = ""
        for known in inherited:
            self._number(known)
        self.replay(events)

    def replay(self, events: Iterable[Event]) -> None:
        """Adds events that come from the store."""
        try:
            for event in events:
                self.add(event)
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise CorruptJournalError(
                f"an event in the journal is damaged ({error!r}); restore it from a backup"
            ) from None

    def add(self, event: Event) -> None:
        handle: Callable[[Event], None] | None = getattr(self, "_on_" + event["event"].replace(".", "_"), None)
        if handle:
            handle(event)
        if event["event"] in ("model.called", "tool.called", "approval.requested"):
            self._unused.clear()
        if event["event"] != "approval.decided":  # which may come days later, from another process
            self._last_time = event["time"]

    def usage(self) -> dict[str, Json]:
        running = seconds_between(self._open[""], self._last_time) if "" in self._open else 0
        return self.spent[""].usage() | {"seconds": round(self.spent[""].seconds + running, 3)}

    def pending(self) -> list[Event]:
        """The requests that wait for a person. One that the run has since gone past no longer does."""
        waiting = (request for request in self.requests.values() if request["id"] in self._waiting)
        return [request for request in waiting if request["id"] not in self.decisions]

    def _number(self, message: str) -> None:
        self.messages.setdefault(message, self._message_count)
        self._message_count += 1

    def _close_clocks(self) -> None:
        for path, since in self._open.items():
            self.spent[path].seconds += seconds_between(since, self._last_time)
        self._open.clear()

    def _on_run_started(self, event: Event) -> None:
        self.start = event
        self._on_run_resumed(event)

    def _on_run_resumed(self, event: Event) -> None:
        self._close_clocks()
        self.edited |= bool(self.texts and event["texts"])
        self.end, self.options, self._open[""] = None, event["options"], event["time"]
        self.texts |= event["texts"]
        self.parcels |= event.get("parcels", {})

    def _on_run_finished(self, event: Event) -> None:
        self._last_time, self.end = event["time"], event
        self._close_clocks()
        self.spent[""].seconds = event["usage"]["seconds"]
        if event["status"] != "interrupted":
            self._waiting = set(event["pending"])
        if event["status"] == "failed":
            self.to_retry = {path for path, node in self.nodes.items() if node.get("status") == "failed"}
            while self._unused:
                self.caught.pop(self._unused.pop(), None)

    def _on_node_started(self, event: Event) -> None:
        self.nodes[event["path"]], self._open[event["path"]] = event, event["time"]
        self.entered.add(event["path"].rpartition("/")[0])

    def _on_node_finished(self, event: Event) -> None:
        path = event["path"]
        self.nodes[path] = event
        self._open.pop(path, None)
        self.spent[path].seconds += event["seconds"]
        if event["status"] in ("ok", "failed"):
            self.to_retry.discard(path)

    def _on_round_finished(self, event: Event) -> None:
        self.rounds[event["path"]] = event

    def _on_error_caught(self, event: Event) -> None:
        if event["path"] not in self.caught:
            self._unused.append(event["path"])
        self.caught[event["path"]] = event

    def _on_model_called(self, event: Event) -> None:
        for message in event["messages"]:
            if "role" in message:
                self._number(digest(message))
                self.files |= {file["path"]: file for file in message.get("files", ())}

    def _on_model_replied(self, event: Event) -> None:
        self._number(digest(reply_of(event)))
        self.replies[event["path"], event["step"], event["fingerprint"]] = event
        if not event.get("reused"):
            self._charge(event, replies=1)

    def _on_model_failed(self, event: Event) -> None:
        if "input_tokens" in event:  # an empty reply is billed too
            self._charge(event, replies=0)

    def _spends(self, event: Event) -> list[Spend]:
        return [self.spent[path] for path in enclosing_paths(event["path"])] + self.shared

    def _charge(self, event: Event, replies: int) -> None:
        for spend in self._spends(event):
            spend.model_calls += replies
            spend.input_tokens += event["input_tokens"]
            spend.output_tokens += event["output_tokens"]
            spend.usd += event["usd"] or 0
            spend.unpriced |= event["usd"] is None

    def _on_tool_called(self, event: Event) -> None:
        site = self.sites[event["path"], event["call"]]
        site.attempts[event["fingerprint"]] = event["attempt"]
        site.outcomes.pop(event["fingerprint"], None)
        if has_side_effects(event["risk"]):
            site.fired.append(event)
            site.in_doubt = True
        if event["attempt"] == 1:
            for spend in self._spends(event):
                spend.tool_calls += 1

    def _on_tool_returned(self, event: Event) -> None:
        site = self.sites[event["path"], event["call"]]
        site.outcomes[event["fingerprint"]], site.in_doubt = event, False
        if "settled_by" in event and not event["attempt"] and has_side_effects(event["risk"]):  # said to have happened
            site.fired.append(event)

    def _on_tool_failed(self, event: Event) -> None:
        site, how = self.sites[event["path"], event["call"]], event["how"]
        if how != "refused":
            site.in_doubt = how == "in_doubt"
        if how == "not_started" and has_side_effects(event["risk"]):
            site.fired.pop()
        if event["final"]:
            site.outcomes[event["fingerprint"]] = event

    def _on_approval_requested(self, event: Event) -> None:
        self.requests[event["key"]] = event
        self._waiting.add(event["id"])

    def _on_approval_decided(self, event: Event) -> None:
        self.decisions[event["id"]] = event
