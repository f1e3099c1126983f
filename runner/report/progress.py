"""What a person sees while a run goes on, where that is not a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from runner.journal.events import EventJson as Event
from runner.report.log_lines import progress_line
from runner.secrets import SECRETS


class Progress:
    """Plain lines, or with `quiet` none but what tools and notices say."""

    def __init__(self, stream: TextIO, *, quiet: bool = False) -> None:
        self.stream, self.quiet = stream, quiet

    def on_event(self, event: Event) -> None:
        if not self.quiet and (line := progress_line(event)):
            self.say(line)

    def say(self, line: str) -> None:
        self.stream.write(SECRETS.redact(line) + "\n")

    @contextmanager
    def shown(self) -> Iterator[None]:
        yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        yield
