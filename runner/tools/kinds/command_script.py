"""A script whose `#!` line leads nowhere, of which the system says only that a file was not found."""

import os
import re
import shutil
from pathlib import Path

from runner.tools.templating import rejection

_FIRST_LINE = re.compile(rb"#![ \t]*(?P<interpreter>\S+/env(?=[ \t])|\S+)(?:(?<=/env)[ \t]+\S+)?(?P<crlf>\r)?")


def check_script(program: str, folder: Path) -> None:
    """Any other fault is left for the start to find."""
    try:
        path = shutil.which(folder.absolute() / program if "/" in program else program)
        with Path(path or os.devnull).open("rb") as file:
            line = _FIRST_LINE.match(file.read(256))
    except (OSError, ValueError):
        return
    if line and line["crlf"]:
        raise rejection(
            f"the script `{program}` has Windows line ends (CRLF), which spoil its `#!` line; save it with LF"
        )
    if line and (interpreter := Path(os.fsdecode(line["interpreter"]))).is_absolute() and not shutil.which(interpreter):
        raise rejection(
            f"the script `{program}` needs `{interpreter}`, which is missing; install it, or mend the `#!` line"
        )
