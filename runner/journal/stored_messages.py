"""Each message is stored once, and numbered in the order in which it appears. Later requests refer to the numbers."""

from collections.abc import Iterable, Mapping, Sequence

from runner.journal.events import Event, ModelCalled, ModelReplied
from runner.json_data import Json
from runner.messages import Message


def compact_messages(messages: Iterable[Message], number_by_digest: Mapping[str, int]) -> list[Json]:
    """Return the `messages` of a `ModelCalled`: new messages in full, and stored ones as ranges of their numbers."""
    parts: list[Json] = []
    for message in messages:
        number = number_by_digest.get(message.digest)
        if number is None:
            parts.append(message.to_json())
        elif parts and parts[-1].get("to") == number - 1:
            parts[-1]["to"] = number
        else:
            parts.append({"from": number, "to": number})
    return parts


def expand_messages(event: ModelCalled, stored: Sequence[Json]) -> list[Json]:
    """Return the messages of a request in full, given all stored messages in order."""
    messages: list[Json] = []
    for part in event.messages:
        if "role" in part:
            messages.append(part)
        else:
            messages.extend(stored[part["from"] : part["to"] + 1])
    return messages


def reply_message(event: ModelReplied) -> dict[str, Json]:
    message: dict[str, Json] = {"role": "assistant", "content": event.reply}
    if event.calls:
        message["calls"] = event.calls
    if event.native:
        message["native"] = event.native
    return message


def messages_stored_by(event: Event) -> list[Json]:
    """Return the messages that an event adds, in the order of their numbers."""
    if isinstance(event, ModelCalled):
        return [part for part in event.messages if "role" in part]
    if isinstance(event, ModelReplied):
        return [reply_message(event)]
    return []
