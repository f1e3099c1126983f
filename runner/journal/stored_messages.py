"""Messages are numbered in the order in which they are stored. Later requests refer to the numbers."""

from collections.abc import Mapping, Sequence

from runner.journal.events import Event, ModelCalled, ModelReplied
from runner.json_data import Json
from runner.messages import Message

_MAX_REPEATED_LENGTH = 2000


def compact_messages(
    messages: Sequence[Message], number_by_digest: Mapping[str, int], digests: Sequence[str]
) -> list[Json]:
    """Return the `messages` of a `ModelCalled`: new messages in full, and stored ones as ranges of their numbers.

    `digests` are those of the stored messages, in order.
    """
    last_reply = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=-1)
    parts: list[Json] = []
    next_number = len(digests)
    for index, message in enumerate(messages):
        if next_number < len(digests) and digests[next_number] == message.digest:
            parts[-1]["to"] = next_number
            next_number += 1
            continue
        number = number_by_digest.get(message.digest)
        # A short message that a conversation adds again is stored again. Otherwise it would split the range in every
        # later request.
        is_added_again = 0 <= last_reply < index and len(message.content) <= _MAX_REPEATED_LENGTH
        if number is None or is_added_again:
            parts.append(message.to_json())
            next_number = len(digests)
        else:
            parts.append({"from": number, "to": number})
            next_number = number + 1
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
