"""Where Claude is asked to cache a request. Other models cache by themselves.

A marker caches all up to its message. To write that costs a quarter more than plain input, and to read it a tenth, so
only what is likely to be sent again gets one.
"""

from runner.models.prices import caches_prompts
from runner.models.protocol import Model, Request

MARKER = {"cache_control": {"type": "ephemeral"}}
_ALWAYS = ("anthropic/", "claude", "openrouter/")
_WHERE_LISTED = ("azure_ai/", "bedrock/", "vertex_ai/")
"""Their older models refuse a marker."""
_OWN_MARKERS = {"cache_control", "cache_control_injection_points"}


def marked_messages(model: Model, request: Request) -> list[int]:
    """The positions of at most three. A request may have four markers."""
    name, messages = model.name, request.messages
    if "claude" not in name or model.params.keys() & _OWN_MARKERS:
        return []
    if not (name.startswith(_ALWAYS) or (name.startswith(_WHERE_LISTED) and caches_prompts(name))):
        return []
    marked = _in_agent(request) if request.tools else _before_prompt(request)
    return sorted({index for index in marked if index >= 0 and messages[index].content.strip()})


def _in_agent(request: Request) -> list[int]:
    messages = request.messages
    system = [0] if messages[0].role == "system" else []
    if not request.may_call:  # another `tool_choice` voids the cached messages, though not the tools and the system's
        return system if request.step > 1 else []
    # The end of the step before is marked again, since Claude looks only 20 blocks back for what it has.
    last_reply = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    return [*system, last_reply - 1, len(messages) - 1]


def _before_prompt(request: Request) -> list[int]:
    """The end of a history or of the examples. Each repair has put two messages after the prompt."""
    index = len(request.messages) - 2 * request.step
    return [index] if index >= 0 and request.messages[index].role == "assistant" else []
