"""The `runner` command. Each subcommand has its own module, which is imported only when it is used."""

import os
import sys

from runner.cli.help_text import format_help

EXIT_CODES = {"done": 0, "failed": 1, "invalid": 2, "paused": 3, "limit": 4, "interrupted": 130}


def main() -> None:
    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        print(format_help(), flush=True)
        sys.exit(0)
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        # Restart in UTF-8 mode, so that file names and arguments are read the same way in every locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    from runner.cli.dispatch import run_command

    code = run_command()
    if "runner.blocking" in sys.modules:
        from runner.blocking import limit_exit_wait

        limit_exit_wait(code)
    sys.exit(code)
