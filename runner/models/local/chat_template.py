"""Converts a request to plain chat turns, and the model's text to a message.

The chat templates of small models ignore tools, so the prompt describes them in words. A reply is then either
`Call: NAME {ARGUMENTS}` or `Answer: TEXT`.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby

from runner.json_data import Json, replace_surrogates, to_json
from runner.messages import Message, ToolCall
from runner.models.protocol import Request, ToolDefinition

Chat = list[dict[str, str]]
_Turn = tuple[str, str]
"""A role and its text."""

CALL_PREFIX = "Call:"
ANSWER_PREFIX = "Answer:"

_TOOL_INSTRUCTIONS = (
    f"You can use tools. To use one, reply with `{CALL_PREFIX}`, its name and its arguments as JSON. "
    f"You then get its result. When you know enough, reply with `{ANSWER_PREFIX}` and your answer. "
    "Use only the tools that are listed with the latest task."
)


def _example_tool(name: str, description: str, parameter: str) -> ToolDefinition:
    return ToolDefinition(name, description, {"properties": {parameter: {"type": "string"}}, "required": [parameter]})


def _example_exchange(question: str, tool: str, arguments: Json, result: Json, answer: str) -> tuple[Message, ...]:
    return (
        Message("user", question),
        Message("assistant", "", calls=(ToolCall("", tool, to_json(arguments)),)),
        Message("tool", to_json(result)),
        Message("assistant", answer),
    )


# A small model calls a tool only after it has seen an example. It copies placeholders, so these are complete exchanges.
_EXAMPLES = (
    Request(
        _example_exchange(
            "Who wrote The Silent Harbour, and is it an old book?",
            "find_book",
            {"title": "The Silent Harbour"},
            {"title": "The Silent Harbour", "author": "Mara Lindt", "year": 1887},
            "The Silent Harbour was written by Mara Lindt in 1887, so it is an old book.",
        ),
        (
            _example_tool("find_book", "Find a book's author", "title"),
            _example_tool("define", "Explain a word", "word"),
            _example_tool("play_song", "Play some music", "song"),
        ),
    ),
    Request(
        _example_exchange(
            "Tell me how high Mount Kenya is.",
            "peak_height",
            {"mountain": "Mount Kenya"},
            "5199 metres",
            "Mount Kenya is 5199 metres high.",
        ),
        (
            _example_tool("river_length", "Get the length of a river", "river"),
            _example_tool("peak_height", "Get the height of a mountain", "mountain"),
            _example_tool("population", "Count the people of a country", "country"),
        ),
    ),
)


def build_chat(request: Request) -> Chat:
    """Return turns that any chat template accepts: at most one system turn, then alternating user and assistant."""
    turns = [("system", message.content) for message in request.messages if message.role == "system"]
    if request.tools:
        turns.append(("system", _TOOL_INSTRUCTIONS))
        for example in _EXAMPLES:
            turns += _conversation_turns(example)
    turns += _conversation_turns(request)
    return _merge_turns(turns)


def without_system_role(chat: Chat) -> Chat:
    """Turn system text into user text, for templates that have no system role."""
    turns = []
    for turn in chat:
        role = "user" if turn["role"] == "system" else turn["role"]
        turns.append((role, turn["content"]))
    return _merge_turns(turns)


def is_tool_call(request: Request, text: str) -> bool:
    return bool(request.tools) and text.startswith(CALL_PREFIX)


def extract_answer(request: Request, text: str) -> str:
    """Return the answer in a possibly unfinished reply. It only grows as `text` grows, so it can be streamed."""
    if not request.tools:
        return text.strip()
    if text.startswith(ANSWER_PREFIX):
        return text.removeprefix(ANSWER_PREFIX).strip()
    return ""


def parse_message(request: Request, text: str) -> Message:
    if not is_tool_call(request, text):
        return Message("assistant", extract_answer(request, text))
    name, brace, rest = text.removeprefix(CALL_PREFIX).partition("{")
    return Message("assistant", "", calls=(ToolCall("", name.strip(), brace + rest),))


def _conversation_turns(request: Request) -> list[_Turn]:
    """Return the non-system turns, with the list of tools added to the last user message."""
    messages = [message for message in request.messages if message.role != "system"]
    turns = [_to_turn(message, has_tools=bool(request.tools)) for message in messages]
    user_indexes = [index for index, message in enumerate(messages) if message.role == "user"]
    if request.tools and user_indexes:
        last = user_indexes[-1]
        tools = "\n".join(_describe_tool(tool) for tool in request.tools)
        turns[last] = ("user", f"Tools:\n{tools}\n\nTask: {messages[last].content}")
    return turns


def _to_turn(message: Message, *, has_tools: bool) -> _Turn:
    if message.role == "tool":
        return "user", f"Result: {message.content}"
    if message.calls:
        return "assistant", "\n".join(f"{CALL_PREFIX} {call.name} {call.arguments}" for call in message.calls)
    if message.role == "assistant" and has_tools:
        return "assistant", f"{ANSWER_PREFIX} {message.content}"
    return message.role, message.content


def _describe_tool(tool: ToolDefinition) -> str:
    required = tool.parameters.get("required", ())
    parameters = []
    description_lines = []
    for name, schema in tool.parameters.get("properties", {}).items():
        optional_mark = "" if name in required else "?"
        parameters.append(f"{name}{optional_mark}: {_describe_type(schema)}")
        if isinstance(schema, Mapping) and schema.get("description"):
            description_lines.append(f"  {name}: {schema['description']}")
    heading = f"- {tool.name}({', '.join(parameters)}): {tool.description}"
    return "\n".join([heading, *description_lines])


def _describe_type(schema: Json) -> str:
    """Name a simple type instead of showing its schema: a small model copies any JSON it sees into its arguments."""
    if not isinstance(schema, Mapping):
        return "any"
    if "enum" in schema:
        return " or ".join(to_json(choice) for choice in schema["enum"])
    constraints = {key: value for key, value in schema.items() if key not in ("description", "title", "default")}
    if list(constraints) == ["type"]:
        return str(constraints["type"])
    return to_json(constraints)


def _merge_turns(turns: Iterable[_Turn]) -> Chat:
    """Join consecutive turns that have the same role."""
    chat = []
    for role, group in groupby(turns, key=lambda turn: turn[0]):
        content = "\n\n".join(text for _, text in group)
        chat.append({"role": role, "content": replace_surrogates(content)})
    return chat
