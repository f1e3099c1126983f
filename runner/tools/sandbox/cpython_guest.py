"""The guest program that runs inside bubblewrap. `execution.py` describes its input and output.

The `runner` package is not available there, so this module must not import from it.
"""

import builtins
import json
import os
import sys
from types import ModuleType
from typing import Any

_STDOUT_FD = 1
_STDERR_FD = 2
_MEMORY_RESERVE_BYTES = 2 * 2**20
_MAX_KIND_LENGTH = 100
_MAX_MESSAGE_LENGTH = 1000
_REPORTED_STEPS = ("code", "test")


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    marker = job["marker"].encode()

    # Keep private references to these, because the untrusted code may close or replace them.
    report_fd = os.dup(_STDOUT_FD)
    write = os.write
    dumps = json.dumps
    exit_process = os._exit
    original_streams = (sys.stdout, sys.stderr)

    namespace = _create_namespace()
    memory_reserve = bytes(_MEMORY_RESERVE_BYTES)  # Freed after an exception, to leave room to report a MemoryError.
    confinement = __import__("confinement")  # It is a top-level module only inside the sandbox.
    confinement.confine(job["seconds"], job["memory_bytes"])
    os.dup2(_STDOUT_FD, _STDERR_FD)
    write(report_fd, marker)

    exception = None
    try:
        for name, source in job["steps"]:
            exec(compile(source, name, "exec"), namespace)
    except BaseException as error:
        del memory_reserve
        exception = _describe_exception(error)

    for stream in (*original_streams, sys.stdout):
        _flush(stream)
    report = {"exception": exception, "value": eval(job["expression"], namespace)}
    write(report_fd, marker + dumps(report).encode())
    exit_process(0)


def _create_namespace() -> dict[str, Any]:
    """Return the globals in which the steps run.

    They belong to a real module, because dataclasses and pickle look it up, and tests often import from `solution`.
    """
    module = ModuleType("__main__")
    sys.modules["__main__"] = module
    sys.modules["solution"] = module
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` defines these, and it is not loaded.
    sys.argv = ["code"]
    return vars(module)


def _describe_exception(error: BaseException) -> dict[str, object]:
    """Return the fields of an `execution.GuestException`."""
    innermost_lines = {}
    traceback = error.__traceback__
    while traceback:
        step = traceback.tb_frame.f_code.co_filename
        if step in _REPORTED_STEPS and traceback.tb_lineno:
            innermost_lines[step] = traceback.tb_lineno
        traceback = traceback.tb_next
    try:
        message = str(error)
    except Exception:
        message = ""
    if isinstance(error, SyntaxError) and error.filename in _REPORTED_STEPS and error.lineno:
        message = error.msg
        innermost_lines = {error.filename: error.lineno}
    return {
        "kind": type(error).__name__[:_MAX_KIND_LENGTH],
        "message": message[:_MAX_MESSAGE_LENGTH],
        "lines": list(innermost_lines.items()),
    }


def _flush(stream: Any) -> None:
    """Flush a stream that the untrusted code may have closed or replaced."""
    try:
        stream.flush()
    except Exception:
        return


if __name__ == "__main__":
    main()
