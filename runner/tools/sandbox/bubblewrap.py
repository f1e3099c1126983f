"""The bubblewrap command: an empty world, with the interpreter and its standard library lent read-only."""

import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from runner.tools.protocol import ToolError
from runner.tools.sandbox.execution import Guest

_SCRATCH_BYTES = 32 * 2**20
_ENV = {
    "HOME": "/tmp",
    "LD_LIBRARY_PATH": "/python/lib",
    "PYTHONHASHSEED": "0",  # the order of a set must not decide whether a test passes this time
    "PYTHONHOME": "/python",
    "PYTHONPATH": "/guest",
    "PYTHONUTF8": "1",
}


def guest() -> Guest:
    """There is no /proc and no /dev: under root their files would be the code's own."""
    if sys.platform != "linux":
        raise ToolError("it needs Linux")
    if not (program := shutil.which("bwrap")):
        raise ToolError("`bwrap` is not installed")
    words = [str(Path(program).absolute()), "--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--uid", "65534", "--gid", "65534", "--hostname", "sandbox", *_lent()]
    words += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp", "--remount-ro", "/"]
    words += [word for name, value in _ENV.items() for word in ("--setenv", name, value)]
    return Guest((*words, "/python/bin/python", "-SPBu", "-Wignore", "/guest/cpython_guest.py"), {})


@cache
def _lent() -> list[str]:
    """Python is moved to /python, since its real path may name the user's home."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    inside = f"/python/{sys.platlibdir}/{stdlib.name}"
    places = {"/python/bin/python": Path(getattr(sys, "_base_executable", sys.executable)).resolve(), inside: stdlib}
    places |= {f"/guest/{name}": Path(__file__).with_name(name) for name in ("cpython_guest.py", "confinement.py")}
    places |= {str(path): path for path in _system_libraries()}
    if sys.base_prefix != "/usr":
        places |= {f"/python/lib/{path.name}": path for path in Path(sys.base_prefix, "lib").glob("*.so*")}
    words = [word for place, path in places.items() if path.exists() for word in ("--ro-bind", str(path), place)]
    for place, path in places.items():
        for packages in (path / "site-packages", path / "dist-packages", *path.glob("python3*/site-packages")):
            if packages.is_dir():
                hidden = f"{place}/{packages.relative_to(path)}"
                words += ["--tmpfs", hidden, "--remount-ro", hidden]
    return words


def _system_libraries() -> list[Path]:
    """Not all of /usr, where containers often keep the project."""
    folders = ["lib64", *(f"lib/{path.name}" for path in Path("/usr/lib").glob("*-linux-gnu*"))]
    return [*(Path(root, folder) for root in ("/", "/usr") for folder in folders), *Path("/lib").glob("ld-*.so*")]
