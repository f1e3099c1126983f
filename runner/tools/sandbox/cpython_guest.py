"""The program inside bubblewrap, where the runner's package is absent. `running.py` says what it reads and writes."""

import builtins
import json
import os
import sys
from types import ModuleType
from typing import Any


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    mark, channel = job["mark"].encode(), os.dup(1)
    write, dumps, leave, streams = os.write, json.dumps, os._exit, (sys.stdout, sys.stderr)  # code may replace these
    names = _fresh_globals()
    reserve = bytes(2**21)  # room to report that memory ran out
    __import__("confinement").confine(job["seconds"], job["memory"])
    os.dup2(1, 2)
    write(channel, mark)
    raised = None
    try:
        for name, source in job["steps"]:
            exec(compile(source, name, "exec"), names)
    except BaseException as error:
        del reserve
        raised = _described(error)
    for stream in (*streams, sys.stdout):
        _flush(stream)
    write(channel, mark + dumps({"raised": raised, "answer": eval(job["ask"], names)}).encode())
    leave(0)


def _fresh_globals() -> dict[str, Any]:
    """Those of a real module, since dataclasses and pickle look it up, and tests often import from `solution`."""
    module = sys.modules["__main__"] = sys.modules["solution"] = ModuleType("__main__")
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.argv = ["code"]
    return vars(module)


def _described(error: BaseException) -> dict[str, object]:
    lines, trace = [], error.__traceback__
    while trace:
        lines.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    try:
        message = str(error)
    except Exception:
        message = ""
    if isinstance(error, SyntaxError) and error.filename in ("code", "test") and error.lineno:
        message, lines = error.msg, [(error.filename, error.lineno)]
    innermost = {name: line for name, line in lines if name in ("code", "test") and line}
    return {"kind": type(error).__name__[:100], "message": message[:1000], "lines": list(innermost.items())}


def _flush(stream: Any) -> None:
    try:
        stream.flush()
    except Exception:
        return


if __name__ == "__main__":
    main()
