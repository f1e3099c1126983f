"""Imports the file that holds a Python tool."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.data import digest

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
_folders: set[Path] = set()


def imported(target: str, folder: Path) -> Callable[..., Any]:
    """The function that `FILE.py:NAME` or `MODULE:NAME` stands for."""
    file, _, name = target.rpartition(":")
    if file.endswith(".py"):
        module = _module((folder / file).resolve())
    else:
        _put_first(folder.resolve())
        module = importlib.import_module(file)
    function: Any = reduce(getattr, name.split("."), module)
    if not callable(function):
        raise TypeError(f"`{name}` is not a function")
    return function  # type: ignore[no-any-return]


def _module(path: Path) -> ModuleType:
    """Loaded once, and again after an edit. Its name is its own, so that two files called `tools.py` do not clash."""
    source = path.read_bytes()
    if path not in _loaded or _loaded[path][0] != source:
        spec = importlib.util.spec_from_file_location(f"{path.stem}_{digest(str(path))[:8]}", path)
        assert spec is not None
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        _put_first(path.parent)
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)  # cached bytecode can miss a quick edit
        _loaded[path] = source, module
    return _loaded[path][1]


def _put_first(folder: Path) -> None:
    """Makes the modules in `folder` importable, in place of their namesakes beside another tool's file.

    They stand after the installed packages, so that a user's `email.py` cannot break the libraries.
    """
    others = _folders - {folder}
    beside = {entry.name.removesuffix(".py") for entry in folder.iterdir()} if others else set()
    for name in [name for name in sys.modules if name.partition(".")[0] in beside]:
        file, top = Path(getattr(sys.modules[name], "__file__", None) or ""), name.partition(".")[0]
        if any(file.is_relative_to(other / top) or file == other / f"{top}.py" for other in others):
            del sys.modules[name]
    earlier = {str(other) for other in others}
    rest = [entry for entry in sys.path if entry not in earlier and entry != str(folder)]
    sys.path[:] = [*rest, str(folder), *(entry for entry in sys.path if entry in earlier)]
    _folders.add(folder)
    importlib.invalidate_caches()
