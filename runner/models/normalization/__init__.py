"""Read a reply as the model meant it, where there is one safe reading. Otherwise, say what the model has to fix.

This happens before the reply is recorded, so a replay does not depend on these rules, and they are free to change.
"""

from dataclasses import replace

from runner.messages import Message
from runner.models.normalization.errors import UnusableReplyError
from runner.models.normalization.json_values import normalize_answer, normalize_call
from runner.models.normalization.text_calls import extract_text_calls
from runner.models.normalization.thinking import remove_thinking
from runner.models.protocol import Request

__all__ = ["UnusableReplyError", "normalize_reply"]


def normalize_reply(request: Request, message: Message, *, strict: bool) -> Message:
    """Return the normalized message, or raise `UnusableReplyError`.

    `strict` also rejects a reply that is only probably wrong. It suits a model that has not been asked about it yet.
    """
    content = remove_thinking(message.content)
    if content != message.content:
        message = replace(message, content=content)
    if not (content.strip() or message.calls):
        raise UnusableReplyError("its reply was empty; try again, or reword the prompt")

    if request.tools and not message.calls:
        message = extract_text_calls(request, message, strict=strict)
    if message.calls and request.may_call:
        calls = tuple(normalize_call(call, request.tools, strict=strict) for call in message.calls)
        return replace(message, calls=calls)
    if message.calls and request.tools and strict:  # Text beside a call usually announces it, and is no answer.
        raise UnusableReplyError(
            "it called a tool, although tools were switched off; raise `max_steps`, or use another model",
            feedback="You cannot call any more tools. Give your final answer now, from what you know so far.",
            quote_reply=False,  # A small model would copy it.
        )
    if request.schema:
        return replace(message, content=normalize_answer(message.content, request.schema, strict=strict))
    return message
