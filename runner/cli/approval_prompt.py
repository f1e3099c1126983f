"""Ask the person at the terminal to decide a run's pending requests."""

import asyncio
import os
import sys
from dataclasses import replace

from runner.blocking import run_in_thread
from runner.cli.log_setup import defer_log
from runner.cli.output import ERR, print_stderr
from runner.errors import InvalidError
from runner.json_data import Json, to_text
from runner.language.validation import parse_as
from runner.report.formatting import format_exact
from runner.report.log_lines import ProgressPrinter
from runner.report.pending_items import describe_item, format_argument_name, label_choices
from runner.runtime.decisions import TypedText, record_decision
from runner.runtime.results import Pending

_YES = "y"
_NO = "n"
_EDIT = "e"
_HAPPENED = "h"
_RETRY = "r"
_LATER = "l"
_KEY_ALIASES = {
    "yes": _YES,
    "a": _YES,
    "approve": _YES,
    "no": _NO,
    "d": _NO,
    "deny": _NO,
    "edit": _EDIT,
    "later": _LATER,
}

_STDIN_FD = 0
_MAX_LINE_BYTES = 65536


class _PostponedError(Exception):
    """The person chose to decide later, or closed standard input."""


class ApprovalPrompt:
    def __init__(self, progress: ProgressPrinter) -> None:
        self._progress = progress
        self._postponed_ids: set[str] = set()

    async def ask(self, items: list[Pending]) -> None:
        """Ask about each item. Return after the first decision, so that the run can act on it at once."""
        for item in items:
            if item.id in self._postponed_ids:
                continue
            try:
                with self._progress.suspend(), defer_log():
                    await _prompt_for_decision(item)
                return
            except _PostponedError:
                self._postponed_ids.add(item.id)


async def _prompt_for_decision(item: Pending) -> None:
    """Prompt until a valid decision is recorded."""
    _discard_typeahead()
    menu = _build_menu(item)
    prompt = ", ".join(f"[{key}] {meaning}" for key, meaning in menu.items()) + ": "
    choices = _index_choices(item)
    edited_args = None
    while True:
        current = item if edited_args is None else replace(item, args=edited_args)
        print_stderr("\n".join(["", *describe_item(current)]))
        answer = await _read_line(prompt)
        key = _parse_key(answer)
        try:
            if answer in choices:
                record_decision(item.id, "approved", value=choices[answer])
                return
            if key == _EDIT and key in menu:
                edited_args = await _prompt_for_args(current)
            elif key in menu:
                await _apply_menu_key(item, key, edited_args)
                return
            elif answer and _takes_single_value(item):
                record_decision(item.id, "approved", value=TypedText(answer))
                return
            else:
                print_stderr(f"Type one of {', '.join(menu)}, then press Enter.")
        except InvalidError as error:
            print_stderr(f"error: {error}")
            edited_args = None


def _build_menu(item: Pending) -> dict[str, str]:
    """Return the meaning of each key."""
    if item.kind == "tool":
        menu = {_YES: "approve", _EDIT: "edit"}
        if item.warning:
            menu[_HAPPENED] = "it already happened"
        menu[_NO] = "deny"
    elif item.kind == "in_doubt":
        menu = {_HAPPENED: "it did happen", _RETRY: "call it again", _NO: "count it as failed"}
    elif item.choices:
        labels = list(label_choices(item.choices))
        menu = {f"{labels[0]}-{labels[-1]}": "choose", _NO: "deny"}
    else:
        menu = {_YES: "answer" if item.returns else "continue", _NO: "deny"}
    menu[_LATER] = "later"
    return menu


def _parse_key(answer: str) -> str:
    if not answer.isalpha():  # The menu entry for a range of choices, such as `1-3`, is not a key.
        return ""
    return _KEY_ALIASES.get(answer.lower(), answer.lower())


def _index_choices(item: Pending) -> dict[str, Json]:
    """Return the choices by their labels and their texts. A text takes priority over a menu key, even `no`."""
    by_text = {to_text(choice): choice for choice in item.choices or ()}
    return label_choices(item.choices) | by_text


def _takes_single_value(item: Pending) -> bool:
    return item.kind == "ask" and item.returns is not None and not item.choices and "properties" not in item.returns


async def _apply_menu_key(item: Pending, key: str, edited_args: Json) -> None:
    if key == _LATER:
        raise _PostponedError
    if key == _NO:
        note = await _read_line("Note (optional): ")
        record_decision(item.id, "denied", note=note or None)
    elif key == _HAPPENED:
        result = await _read_line("Its result: ")
        record_decision(item.id, "approved", value=TypedText(result))
    elif item.kind == "ask" and item.returns is not None:
        value = await _prompt_for_value(item.returns)
        record_decision(item.id, "approved", value=value)
    else:
        record_decision(item.id, "approved", args=edited_args)


async def _prompt_for_value(schema: Json) -> Json:
    """Read the answer to a question: one line for each field of an object, or else a single line."""
    fields = schema.get("properties")
    if not fields:
        return TypedText(await _read_line(f"Your answer ({schema.get('type', 'any')}): "))
    texts = {}
    for name, field in fields.items():
        text = await _read_line(f"{name} ({field.get('type', 'any')}): ")
        if text or "default" not in field:
            texts[name] = text
    return {name: parse_as(text, fields[name]) for name, text in texts.items()}


async def _prompt_for_args(item: Pending) -> dict[str, Json]:
    print_stderr("Type a new value, or press Enter to keep the current one.")
    fields = item.params.get("properties") or {name: {} for name in item.args}
    args = dict(item.args)
    for name, field in fields.items():
        current = item.args.get(name, field.get("default"))
        text = await _read_line(f"  {format_argument_name(name)} [{format_exact(current)}]: ")
        if text:
            args[name] = parse_as(text, field)
    return args


def _discard_typeahead() -> None:
    """Discard the keys that were pressed before the question appeared, because they do not answer it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(_STDIN_FD, termios.TCIFLUSH)


async def _read_line(prompt: str) -> str:
    while True:
        ERR.write(prompt)
        ERR.flush()
        await _wait_for_input()
        line = await run_in_thread(lambda: os.read(_STDIN_FD, _MAX_LINE_BYTES))
        if not line:
            print_stderr("")
            raise _PostponedError
        try:
            return line.decode().strip()
        except UnicodeDecodeError:
            print_stderr("That has a partly deleted character, or the terminal is not set to UTF-8; type it again.")


async def _wait_for_input() -> None:
    """Wait in the event loop, because a thread that is blocked in a read cannot be cancelled."""
    if sys.platform != "win32":
        loop = asyncio.get_running_loop()
        has_input = asyncio.Event()
        loop.add_reader(_STDIN_FD, has_input.set)
        try:
            await has_input.wait()
        finally:
            loop.remove_reader(_STDIN_FD)
