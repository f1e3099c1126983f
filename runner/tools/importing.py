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
    for name, module in list(sys.modules.items()) if others else ():
        top = name.partition(".")[0]
        file = Path(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else Path()
        if any(file.is_relative_to(other / top) or file == other / f"{top}.py" for other in others) and (
            (folder / f"{top}.py").exists() or (folder / top).is_dir()
        ):
            del sys.modules[name]
    known = {str(known) for known in _folders | {folder}}
    sys.path[:] = [entry for entry in sys.path if entry not in known] + [str(folder), *sorted(map(str, others))]
    _folders.add(folder)
    importlib.invalidate_caches()
