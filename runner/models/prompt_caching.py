"""Chooses where to put Claude's cache markers in a request. Other models cache prompts automatically.

A marker caches the request up to and including its message. A cache write costs 25% more than ordinary input and a
cache read 90% less, so only content that is likely to be sent again is marked.
"""

from runner.models.model_table import supports
from runner.models.protocol import Model, Request

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}

_FULLY_SUPPORTED_PREFIXES = ("anthropic/", "claude", "openrouter/")
_PARTLY_SUPPORTED_PREFIXES = ("azure_ai/", "bedrock/", "vertex_ai/")
"""The older models of these providers reject a marker."""
_USER_CACHE_PARAMS = {"cache_control", "cache_control_injection_points"}
"""With one of these in `params`, the user controls caching."""


def choose_cache_breakpoints(model: Model, request: Request) -> list[int]:
    """Return the indexes of the messages to mark. There are at most three, of the four that Claude allows."""
    if model.params.keys() & _USER_CACHE_PARAMS or not _accepts_markers(model.name):
        return []
    candidates = _choose_for_agent(request) if request.tools else _choose_for_prompt(request)
    return sorted({index for index in candidates if index >= 0 and request.messages[index].content.strip()})


def _accepts_markers(name: str) -> bool:
    if "claude" not in name:
        return False
    if name.startswith(_PARTLY_SUPPORTED_PREFIXES):
        return bool(supports(name, "prompt_caching"))
    return name.startswith(_FULLY_SUPPORTED_PREFIXES)


def _choose_for_agent(request: Request) -> list[int]:
    """Choose the system message, the end of the previous step's request and the end of this one."""
    messages = request.messages
    system = [0] if messages[0].role == "system" else []
    if not request.may_call:
        # Changing `tool_choice` invalidates the cached conversation, but not the tools or the system message.
        return system if request.step > 1 else []
    # The end of the previous request is marked again, because Claude looks back only 20 blocks for a cache hit.
    last_reply = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    return [*system, last_reply - 1, len(messages) - 1]


def _choose_for_prompt(request: Request) -> list[int]:
    """Choose the end of the history or of the examples, which is the message before the prompt."""
    repairs = request.step - 1
    prompt_index = len(request.messages) - 1 - 2 * repairs  # Each repair adds two messages after the prompt.
    index = prompt_index - 1
    if index >= 0 and request.messages[index].role == "assistant":
        return [index]
    return []
