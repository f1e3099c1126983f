"""Builds the bubblewrap command: an empty file system, with Python and its standard library mounted read-only."""

import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from runner.tools.protocol import ToolError
from runner.tools.sandbox.execution import GuestCommand

_TMP_BYTES = 32 * 2**20
_NOBODY_ID = "65534"
_GUEST_FILES = ("cpython_guest.py", "confinement.py")
_GUEST_ENV = {
    "HOME": "/tmp",
    "LD_LIBRARY_PATH": "/python/lib",
    "PYTHONHASHSEED": "0",  # A test's result must not vary with the iteration order of a set.
    "PYTHONHOME": "/python",
    "PYTHONPATH": "/guest",
    "PYTHONUTF8": "1",
}


def build_command() -> GuestCommand:
    """Return the command that starts the sandbox, or raise `ToolError` if bubblewrap is not available.

    /proc and /dev are not mounted, because the code would own their files if the runner runs as root.
    """
    if sys.platform != "linux":
        raise ToolError("it needs Linux")
    program = shutil.which("bwrap")
    if not program:
        raise ToolError("`bwrap` is not installed")

    argv = [str(Path(program).absolute())]
    argv += ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
    argv += ["--uid", _NOBODY_ID, "--gid", _NOBODY_ID, "--hostname", "sandbox"]
    argv += _build_mount_options()
    argv += ["--size", str(_TMP_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp", "--remount-ro", "/"]
    for name, value in _GUEST_ENV.items():
        argv += ["--setenv", name, value]
    argv += ["/python/bin/python", "-SPBu", "-Wignore", "/guest/cpython_guest.py"]
    return GuestCommand(tuple(argv), env={})


@cache
def _build_mount_options() -> list[str]:
    mounts = _find_mounts()
    options = []
    for target, source in mounts.items():
        if source.exists():
            options += ["--ro-bind", str(source), target]
    # Cover installed packages with empty read-only folders, so that only the standard library is visible.
    for target, source in mounts.items():
        for packages in _find_package_folders(source):
            covered = f"{target}/{packages.relative_to(source)}"
            options += ["--tmpfs", covered, "--remount-ro", covered]
    return options


def _find_mounts() -> dict[str, Path]:
    """Map each path in the sandbox to its source on the host.

    Python is mounted at /python, because its real path may reveal the user's home folder.
    """
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    stdlib = Path(sysconfig.get_path("stdlib"))
    mounts = {"/python/bin/python": interpreter, f"/python/{sys.platlibdir}/{stdlib.name}": stdlib}
    for name in _GUEST_FILES:
        mounts[f"/guest/{name}"] = Path(__file__).with_name(name)
    for path in _find_system_libraries():
        mounts[str(path)] = path
    if sys.base_prefix != "/usr":
        for path in Path(sys.base_prefix, "lib").glob("*.so*"):
            mounts[f"/python/lib/{path.name}"] = path
    return mounts


def _find_package_folders(folder: Path) -> list[Path]:
    candidates = [folder / "site-packages", folder / "dist-packages", *folder.glob("python3*/site-packages")]
    return [candidate for candidate in candidates if candidate.is_dir()]


def _find_system_libraries() -> list[Path]:
    """Return the library folders and the dynamic loader, but not all of /usr: containers often keep a project there."""
    folders = ["lib64"]
    folders += [f"lib/{path.name}" for path in Path("/usr/lib").glob("*-linux-gnu*")]
    paths = []
    for root in ("/", "/usr"):
        paths += [Path(root, folder) for folder in folders]
    paths += Path("/lib").glob("ld-*.so*")
    return paths
