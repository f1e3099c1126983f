"""The `runner` command. Each command is a module of its own, imported when it is used."""

import os
import sys

from runner.cli.help_text import overview


def main() -> None:
    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        print(overview(), flush=True)
        sys.exit(0)
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:  # names and arguments are UTF-8 anywhere
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    from runner.cli.dispatch import run_command

    sys.exit(run_command())
