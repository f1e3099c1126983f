"""The state of a run, built from its events. A live run and a resumed run build it the same way."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import assert_never

from runner.errors import CorruptJournalError
from runner.journal.events import (
    ApprovalDecided,
    ApprovalRequested,
    Bundles,
    ErrorCaught,
    Event,
    ModelCalled,
    ModelFailed,
    ModelReplied,
    NodeFinished,
    NodeStarted,
    RoundFinished,
    RunFinished,
    RunResumed,
    RunStarted,
    ToolCalled,
    ToolEvent,
    ToolFailed,
    ToolReturned,
    UsageTotals,
    damaged_event_error,
)
from runner.journal.paths import ROOT_PATH, enclosing_paths
from runner.journal.spend import Spend
from runner.journal.stored_messages import messages_stored_by, reply_message
from runner.journal.timestamps import seconds_between
from runner.json_data import Json, digest
from runner.language.risk import has_side_effects


@dataclass(slots=True)
class ToolCallState:
    """What has happened at one call position of one node."""

    attempts: Counter[str] = field(default_factory=Counter)
    """The number of attempts, by the request's fingerprint."""
    outcomes: dict[str, ToolReturned | ToolFailed] = field(default_factory=dict)
    """The final outcome, by the request's fingerprint."""
    writes: list[ToolEvent] = field(default_factory=list)
    """The writes that ran here, or may have."""
    in_doubt: bool = False
    """Whether it is unknown if the last write took effect."""


class RunState:
    def __init__(self, events: Iterable[Event] = (), inherited_messages: Iterable[str] = ()) -> None:
        """`inherited_messages` are the digests of the messages that earlier runs of the thread have stored."""
        self.start_event: RunStarted | None = None
        self.finish_event: RunFinished | None = None
        """None while the run is queued or running, and after its process has died."""
        self.options: dict[str, Json] = {}
        self.texts: dict[str, str] = {}
        self.has_new_texts = False
        """Whether the latest start or resume brought a new or edited file."""
        self.bundles = Bundles()

        self.spent: defaultdict[str, Spend] = defaultdict(Spend)
        """By path. Each includes everything inside it."""
        self.batch_spends: list[Spend] = []
        """A batch's totals. They are charged for every event that is applied after they are set."""

        self.nodes: dict[str, NodeStarted | NodeFinished] = {}
        self.entered_blocks: set[str] = set()
        """The paths of the rounds, items and workflows in which a node has started."""
        self.rounds: dict[str, RoundFinished] = {}
        self.caught_errors: dict[str, ErrorCaught] = {}
        self.paths_to_retry: set[str] = set()
        """The paths whose failure ended the run. Their recorded failures are not replayed."""

        self.replies: dict[tuple[str, int, str], ModelReplied] = {}
        """By path, step and fingerprint."""
        self.replies_by_exchange: dict[tuple[str, str], ModelReplied] = {}
        """By the digests of the last message of their request, and of their own message."""
        self.tool_calls: defaultdict[tuple[str, str], ToolCallState] = defaultdict(ToolCallState)
        """By path and call position."""
        self.requests: dict[str, ApprovalRequested] = {}
        """By key."""
        self.decisions: dict[str, ApprovalDecided] = {}
        """By id."""
        self.files: dict[str, dict[str, str]] = {}
        """The attachments that were sent, by path."""
        self.message_numbers: dict[str, int] = {}
        """The first number of each stored message, by digest."""
        self.message_digests: list[str] = []
        """By number."""
        self.written_items: dict[str, dict[int, str]] = {}
        """The digests of the items that have made a write, by the path of their `for_each` and their number."""
        self.last_time = ""

        self._last_sent: dict[str, str] = {}
        """The digest of the last message of each request in flight, by path."""
        self._waiting_ids: set[str] = set()
        self._recent_catches: list[str] = []
        """The paths of the errors that were caught since the last call or request. Nothing depends on them yet."""
        self._started_at: dict[str, str] = {}
        """When each path that is still running started."""

        for message_digest in inherited_messages:
            self._number_message(message_digest)
        self.replay(events)

    @property
    def start(self) -> RunStarted:
        if self.start_event is None:
            raise CorruptJournalError("a run's first event is missing from the journal; restore it from a backup")
        return self.start_event

    @property
    def is_mock(self) -> bool:
        return self.start.mock

    def usage(self) -> UsageTotals:
        total = self.spent[ROOT_PATH]
        usage = total.usage()
        if ROOT_PATH in self._started_at:
            running = seconds_between(self._started_at[ROOT_PATH], self.last_time)
            usage["seconds"] = round(total.seconds + running, 3)
        return usage

    def pending(self) -> list[ApprovalRequested]:
        """Return the requests that wait for a decision, without those that the run has since moved past."""
        undecided = self._waiting_ids - self.decisions.keys()
        return [request for request in self.requests.values() if request.id in undecided]

    def can_continue(self) -> bool:
        """Return whether the run is paused for a request that has now been decided."""
        return self.finish_event is not None and not self.decisions.keys().isdisjoint(self.finish_event.pending)

    def replay(self, events: Iterable[Event]) -> None:
        """Apply stored events, whose values may be damaged."""
        try:
            for event in events:
                self.apply(event)
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise damaged_event_error(error) from error

    def apply(self, event: Event) -> None:  # noqa: C901 (one case for each event)
        match event:
            case RunStarted():
                self.start_event = event
                self._on_run_began(event)
            case RunResumed():
                self._on_run_began(event)
            case RunFinished():
                self._on_run_finished(event)
            case NodeStarted():
                self._on_node_started(event)
            case NodeFinished():
                self._on_node_finished(event)
            case RoundFinished():
                self.rounds[event.path] = event
            case ErrorCaught():
                self._on_error_caught(event)
            case ModelCalled():
                self._on_model_called(event)
            case ModelReplied():
                self._on_model_replied(event)
            case ModelFailed():
                self._on_model_failed(event)
            case ToolCalled():
                self._on_tool_called(event)
            case ToolReturned():
                self._on_tool_returned(event)
            case ToolFailed():
                self._on_tool_failed(event)
            case ApprovalRequested():
                self._on_approval_requested(event)
            case ApprovalDecided():
                self.decisions[event.id] = event
                return  # It may come days later, so its time does not count as the run's.
            case _:
                assert_never(event)
        self.last_time = event.time

    def _on_run_began(self, event: RunStarted | RunResumed) -> None:
        self._stop_clocks()
        self._started_at[ROOT_PATH] = event.time
        self.finish_event = None
        self.options = event.options
        self.has_new_texts = bool(event.texts)
        self.texts.update(event.texts)
        if event.parcels:
            self.bundles.update(event.parcels)

    def _on_run_finished(self, event: RunFinished) -> None:
        self.finish_event = event
        self.last_time = event.time
        self._stop_clocks()
        self.spent[ROOT_PATH].seconds = event.usage["seconds"]
        if event.status != "interrupted":
            self._waiting_ids = set(event.pending)
        if event.status == "failed":
            self.paths_to_retry = {
                path for path, node in self.nodes.items() if isinstance(node, NodeFinished) and node.status == "failed"
            }
            for path in self._recent_catches:
                self.caught_errors.pop(path, None)
            self._recent_catches.clear()

    def _on_node_started(self, event: NodeStarted) -> None:
        self.nodes[event.path] = event
        self._started_at[event.path] = event.time
        self.entered_blocks.add(event.path.rpartition("/")[0])

    def _on_node_finished(self, event: NodeFinished) -> None:
        self.nodes[event.path] = event
        self._started_at.pop(event.path, None)
        self.spent[event.path].seconds += event.seconds
        if event.status in ("ok", "failed"):
            self.paths_to_retry.discard(event.path)

    def _on_error_caught(self, event: ErrorCaught) -> None:
        if event.path not in self.caught_errors:
            self._recent_catches.append(event.path)
        self.caught_errors[event.path] = event

    def _on_model_called(self, event: ModelCalled) -> None:
        self._recent_catches.clear()
        for message in messages_stored_by(event):
            self._number_message(digest(message))
            for file in message.get("files", ()):
                self.files[file["path"]] = file
        number = event.messages[-1].get("to", len(self.message_digests) - 1)
        if number < len(self.message_digests):  # A reader may not have the thread's messages.
            self._last_sent[event.path] = self.message_digests[number]

    def _on_model_replied(self, event: ModelReplied) -> None:
        message_digest = digest(reply_message(event))
        self._number_message(message_digest)
        if question_digest := self._last_sent.pop(event.path, None):
            self.replies_by_exchange[question_digest, message_digest] = event
        self.replies[event.path, event.step, event.fingerprint] = event
        if event.masked_fingerprint:
            self.replies[event.path, event.step, event.masked_fingerprint] = event
        if not event.reused:
            self._charge_tokens(event, model_calls=1)

    def _on_model_failed(self, event: ModelFailed) -> None:
        if event.input_tokens is not None:
            self._charge_tokens(event, model_calls=0)

    def _on_tool_called(self, event: ToolCalled) -> None:
        self._recent_catches.clear()
        call = self.tool_calls[event.path, event.call]
        call.attempts[event.fingerprint] = event.attempt
        call.outcomes.pop(event.fingerprint, None)
        if is_write(event):
            self._add_write(call, event)
            call.in_doubt = True
        if event.attempt == 1:
            self._charge(event.path, Spend(tool_calls=1))

    def _on_tool_returned(self, event: ToolReturned) -> None:
        call = self.tool_calls[event.path, event.call]
        call.outcomes[event.fingerprint] = event
        call.in_doubt = False
        if event.settled_by is not None and event.attempt == 0 and is_write(event):
            self._add_write(call, event)  # A person stated that it happened.

    def _add_write(self, call: ToolCallState, event: ToolEvent) -> None:
        call.writes.append(event)
        for path, item_digest in (event.items or {}).items():
            node_path, _, number = path.removesuffix("]").rpartition("[")
            self.written_items.setdefault(node_path, {})[int(number)] = item_digest

    def _on_tool_failed(self, event: ToolFailed) -> None:
        call = self.tool_calls[event.path, event.call]
        if event.how != "refused":
            call.in_doubt = event.how == "in_doubt"
        if event.how == "not_started" and is_write(event):
            call.writes.pop()
        if event.final:
            call.outcomes[event.fingerprint] = event

    def _on_approval_requested(self, event: ApprovalRequested) -> None:
        self._recent_catches.clear()
        self.requests[event.key] = event
        self._waiting_ids.add(event.id)

    def _number_message(self, message_digest: str) -> None:
        self.message_numbers.setdefault(message_digest, len(self.message_digests))
        self.message_digests.append(message_digest)

    def _stop_clocks(self) -> None:
        for path, started_at in self._started_at.items():
            self.spent[path].seconds += seconds_between(started_at, self.last_time)
        self._started_at.clear()

    def _charge_tokens(self, event: ModelReplied | ModelFailed, model_calls: int) -> None:
        cost = Spend(
            model_calls=model_calls,
            input_tokens=event.input_tokens or 0,
            output_tokens=event.output_tokens or 0,
            usd=event.usd or 0,
            unpriced=event.usd is None,
        )
        self._charge(event.path, cost)

    def _charge(self, path: str, cost: Spend) -> None:
        for enclosing in enclosing_paths(path):
            self.spent[enclosing].add(cost)
        for spend in self.batch_spends:
            spend.add(cost)


def is_write(event: ToolEvent) -> bool:
    return event.risk is not None and has_side_effects(event.risk)
