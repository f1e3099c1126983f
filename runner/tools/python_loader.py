"""Imports the file that holds a Python tool."""

import builtins
import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.json_data import digest

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
_beside: dict[Path, set[str]] = {}
"""The names of the modules in each folder that has a tool."""
_set_aside: dict[Path, dict[str, ModuleType]] = {}
_turn = threading.RLock()
_plain_import = builtins.__import__


def load_function(target: str, folder: Path) -> Callable[..., Any]:
    """The function that `FILE.py:NAME` or `MODULE:NAME` stands for."""
    file, _, name = target.rpartition(":")
    with _turn:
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
    _beside[folder] = names = {entry.name.removesuffix(".py") for entry in folder.iterdir()}
    others = [other for other in _beside if other != folder]
    if others:
        builtins.__import__ = _import_from_own_folder
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in names]:
            module = sys.modules[name]
            place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
            if owner := _folder_of(Path(place), name.partition(".")[0], others):
                _set_aside.setdefault(owner, {})[name] = sys.modules.pop(name)
        sys.modules.update(_set_aside.pop(folder, {}))
    earlier = set(map(str, others))
    rest = [entry for entry in sys.path if entry not in earlier and entry != str(folder)]
    sys.path[:] = [*rest, str(folder), *(entry for entry in sys.path if entry in earlier)]
    importlib.invalidate_caches()


def _folder_of(file: Path, top: str, folders: Iterable[Path]) -> Path | None:
    return next((one for one in folders if file.is_relative_to(one / top) or file == one / f"{top}.py"), None)


def _import_from_own_folder(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    """An `import` inside a function runs late, when another workflow's folder may have come first."""
    scope = globals if isinstance(globals, dict) else {}
    top = ((scope.get("__package__") or "") if level else name).partition(".")[0]
    rivals = [folder for folder, names in list(_beside.items()) if top in names]
    if rivals[1:] and (own := [one for one in rivals if Path(scope.get("__file__") or "").is_relative_to(one)]):
        with _turn:
            with suppress(OSError):
                _put_first(max(own, key=lambda folder: len(folder.parts)))
            return _plain_import(name, globals, locals, fromlist, level)
    return _plain_import(name, globals, locals, fromlist, level)
