"""A request as plain chat turns, and the model's text as a message.

Small models' chat templates drop tools, so tools are described in words, and a reply is one of two lines:
`Call: NAME {ARGUMENTS}` or `Answer: TEXT`.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby

from runner.json_data import Json, replace_surrogates, to_json
from runner.messages import Message, ToolCall
from runner.models.protocol import Request, ToolDefinition

Chat = list[dict[str, str]]

CALL = "Call:"
ANSWER = "Answer:"

_RULES = (
    f"You can use tools. To use one, reply with `{CALL}`, its name and its arguments as JSON. "
    f"You then get its result. When you know enough, reply with `{ANSWER}` and your answer. "
    "Use only the tools that are listed with the latest task."
)


def _offer(name: str, description: str, parameter: str) -> ToolDefinition:
    return ToolDefinition(name, description, {"properties": {parameter: {"type": "string"}}, "required": [parameter]})


def _exchange(question: str, tool: str, arguments: Json, result: Json, answer: str) -> tuple[Message, ...]:
    return (
        Message("user", question),
        Message("assistant", "", calls=(ToolCall("", tool, to_json(arguments)),)),
        Message("tool", to_json(result)),
        Message("assistant", answer),
    )


# A tiny model calls no tool until it has seen it done, and it copies placeholders, so these are whole exchanges.
_EXAMPLES = (
    Request(
        _exchange(
            "Who wrote The Silent Harbour, and is it an old book?",
            "find_book",
            {"title": "The Silent Harbour"},
            {"title": "The Silent Harbour", "author": "Mara Lindt", "year": 1887},
            "The Silent Harbour was written by Mara Lindt in 1887, so it is an old book.",
        ),
        (
            _offer("find_book", "Find a book's author", "title"),
            _offer("define", "Explain a word", "word"),
            _offer("play_song", "Play some music", "song"),
        ),
    ),
    Request(
        _exchange(
            "Tell me how high Mount Kenya is.",
            "peak_height",
            {"mountain": "Mount Kenya"},
            "5199 metres",
            "Mount Kenya is 5199 metres high.",
        ),
        (
            _offer("river_length", "Get the length of a river", "river"),
            _offer("peak_height", "Get the height of a mountain", "mountain"),
            _offer("population", "Count the people of a country", "country"),
        ),
    ),
)


def chat(request: Request) -> Chat:
    """Turns that any chat template takes: a system turn at most, then the user and the assistant by turns."""
    system = [message.content for message in request.messages if message.role == "system"]
    turns = _turns(request)
    if request.tools:
        system.append(_RULES)
        turns = [turn for example in _EXAMPLES for turn in _turns(example)] + turns
    return _joined([("system", text) for text in system] + turns)


def without_system(turns: Chat) -> Chat:
    """For the templates that know no system role."""
    return _joined(("user" if turn["role"] == "system" else turn["role"], turn["content"]) for turn in turns)


def is_call(request: Request, text: str) -> bool:
    return bool(request.tools) and text.startswith(CALL)


def answer_in(request: Request, text: str) -> str:
    """The answer in a reply that may be unfinished. It only ever grows as the text does, so it can be streamed."""
    if not request.tools:
        return text.strip()
    return text.removeprefix(ANSWER).strip() if text.startswith(ANSWER) else ""


def message_of(request: Request, text: str) -> Message:
    if not is_call(request, text):
        return Message("assistant", answer_in(request, text))
    name, brace, rest = text.removeprefix(CALL).partition("{")
    return Message("assistant", "", calls=(ToolCall("", name.strip(), brace + rest),))


def _turns(request: Request) -> list[tuple[str, str]]:
    messages = [message for message in request.messages if message.role != "system"]
    turns = [_turn(message, bool(request.tools)) for message in messages]
    asked = [index for index, message in enumerate(messages) if message.role == "user"]
    if request.tools and asked:
        tools = "\n".join(_described(tool) for tool in request.tools)
        turns[asked[-1]] = ("user", f"Tools:\n{tools}\n\nTask: {messages[asked[-1]].content}")
    return turns


def _turn(message: Message, with_tools: bool) -> tuple[str, str]:
    if message.role == "tool":
        return "user", f"Result: {message.content}"
    if message.calls:
        return "assistant", "\n".join(f"{CALL} {call.name} {call.arguments}" for call in message.calls)
    if message.role == "assistant" and with_tools:
        return "assistant", f"{ANSWER} {message.content}"
    return message.role, message.content


def _described(tool: ToolDefinition) -> str:
    properties = tool.parameters.get("properties", {})
    required = tool.parameters.get("required", ())
    signature = ", ".join(f"{name}{'' if name in required else '?'}: {_kind(of)}" for name, of in properties.items())
    notes = [
        f"\n  {name}: {of['description']}"
        for name, of in properties.items()
        if isinstance(of, Mapping) and of.get("description")
    ]
    return f"- {tool.name}({signature}): {tool.description}{''.join(notes)}"


def _kind(schema: Json) -> str:
    """A plain type by its name, since a tiny model copies any JSON it sees into its arguments."""
    if not isinstance(schema, Mapping):
        return "any"
    if "enum" in schema:
        return " or ".join(to_json(choice) for choice in schema["enum"])
    rest = {key: value for key, value in schema.items() if key not in ("description", "title", "default")}
    return str(rest["type"]) if list(rest) == ["type"] else to_json(rest)


def _joined(turns: Iterable[tuple[str, str]]) -> Chat:
    return [
        {"role": role, "content": replace_surrogates("\n\n".join(text for _, text in run))}
        for role, run in groupby(turns, key=lambda turn: turn[0])
    ]
