"""A gate at a terminal."""

import asyncio
import os
import sys
from dataclasses import asdict

from runner.blocking import run_in_thread
from runner.cli.output import ERR, tell
from runner.errors import InvalidError
from runner.json_data import Json, to_text
from runner.language.validation import parse_as
from runner.report.formatting import exactly
from runner.report.pending_items import describe, labelled
from runner.report.progress import Progress
from runner.runtime.decisions import TypedText, record_decision
from runner.runtime.results import Pending

_KEYS = {"yes": "y", "a": "y", "approve": "y", "no": "n", "d": "n", "deny": "n", "edit": "e", "later": "l"}


class _LaterError(Exception):
    pass


class Asker:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.put_off: set[str] = set()

    async def ask(self, items: list[Pending]) -> None:
        """Returns at the first decision, so that what it allows goes on at once."""
        for item in items:
            if item.id not in self.put_off:
                with self.progress.suspended():
                    try:
                        return await _decide(item)
                    except _LaterError:
                        self.put_off.add(item.id)
        return None


async def _decide(item: Pending) -> None:
    _forget_typed_ahead()
    edited = None
    while True:
        tell("\n".join(["", *describe(asdict(item) | ({} if edited is None else {"args": edited}))]))
        ways = _ways(item)
        word = await _line(", ".join(f"[{key}] {meaning}" for key, meaning in ways.items()) + ": ")
        key = _KEYS.get(word.lower(), word.lower() * word.isalpha())
        try:
            if word in (choices := _choices(item)):
                record_decision(item.id, "approved", value=choices[word])
            elif key not in ways and word and _takes_one_value(item):
                record_decision(item.id, "approved", value=TypedText(word))
            elif key not in ways:
                tell(f"Type one of {', '.join(ways)}, and Enter.")
                continue
            elif key == "e":
                edited = await _edited(item, item.args if edited is None else edited)
                continue
            else:
                await _act(item, key, edited)
            return
        except InvalidError as error:
            tell(f"error: {error}")
            edited = None


def _choices(item: Pending) -> dict[str, Json]:
    """By what a person may type. A choice's own text wins, even `no`."""
    return labelled(item.choices) | {to_text(choice): choice for choice in item.choices or ()}


def _takes_one_value(item: Pending) -> bool:
    return item.kind == "ask" and item.returns is not None and not item.choices and "properties" not in item.returns


def _ways(item: Pending) -> dict[str, str]:
    if item.kind == "tool":
        ways = {"y": "approve", "e": "edit", **({"h": "it has happened already"} if item.warning else {}), "n": "deny"}
    elif item.kind == "in_doubt":
        ways = {"h": "it did happen", "r": "call it again", "n": "count it as failed"}
    else:
        labels = list(labelled(item.choices))
        ways = {f"{labels[0]}-{labels[-1]}": "choose"} if labels else {"y": "answer" if item.returns else "go on"}
        ways |= {"n": "deny"}
    return ways | {"l": "later"}


async def _act(item: Pending, key: str, edited: Json) -> None:
    if key == "l":
        raise _LaterError
    if key == "n":
        record_decision(item.id, "denied", note=await _line("A note (optional): ") or None)
    elif key == "h":
        record_decision(item.id, "approved", value=TypedText(await _line("Its result: ")))
    elif item.kind == "ask" and (fields := (item.returns or {}).get("properties")):
        typed = {name: await _line(f"{name} ({field.get('type', 'any')}): ") for name, field in fields.items()}
        value = {
            name: parse_as(text, fields[name]) for name, text in typed.items() if text or "default" not in fields[name]
        }
        record_decision(item.id, "approved", value=value)
    elif item.kind == "ask" and item.returns is not None:
        record_decision(
            item.id, "approved", value=TypedText(await _line(f"Your answer ({item.returns.get('type', 'any')}): "))
        )
    else:
        record_decision(item.id, "approved", args=edited)


async def _edited(item: Pending, args: dict[str, Json]) -> dict[str, Json]:
    tell("Type a new value, or press Enter to keep it.")
    edited = dict(args)
    for name, field in (item.params.get("properties") or {name: {} for name in args}).items():
        if text := await _line(f"  {exactly(name)[1:-1]} [{exactly(args.get(name, field.get('default')))}]: "):
            edited[name] = parse_as(text, field)
    return edited


def _forget_typed_ahead() -> None:
    """A key that was pressed before the question appeared is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(0, termios.TCIFLUSH)


async def _line(prompt: str) -> str:
    ERR.write(prompt)
    ERR.flush()
    if sys.platform != "win32":  # a thread that is blocked in a read could not be called off
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
    line = await run_in_thread(lambda: os.read(0, 65536))
    if not line:
        tell("")
        raise _LaterError
    try:
        return line.decode().strip()
    except UnicodeDecodeError:
        tell("That holds a half-erased letter, or the terminal is not set to UTF-8; type it again.")
        return await _line(prompt)
