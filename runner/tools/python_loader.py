"""Loads the function that a Python tool names."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from runner.json_data import digest
from runner.tools import sibling_imports


class _LoadedFile(NamedTuple):
    source: bytes
    module: ModuleType


_loaded_files: dict[Path, _LoadedFile] = {}


def load_function(target: str, folder: Path) -> Callable[..., Any]:
    """Return the function that `FILE.py:NAME` or `MODULE:NAME` refers to, relative to `folder`."""
    file_or_module, _, name = target.rpartition(":")
    with sibling_imports.lock:
        if file_or_module.endswith(".py"):
            module = _load_file((folder / file_or_module).resolve())
        else:
            sibling_imports.register_folder(folder.resolve())
            module = importlib.import_module(file_or_module)

    function: Any = module
    for attribute in name.split("."):
        function = getattr(function, attribute)
    if not callable(function):
        raise TypeError(f"`{name}` is not a function")
    return function  # type: ignore[no-any-return]


def _load_file(path: Path) -> ModuleType:
    """Execute the file once, and again after each edit."""
    source = path.read_bytes()
    loaded = _loaded_files.get(path)
    if loaded and loaded.source == source:
        sibling_imports.activate_folder(path.parent)
        return loaded.module

    # The name is unique, so that two files called `tools.py` do not clash.
    name = f"{path.stem}_{digest(str(path))[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    sibling_imports.register_folder(path.parent)
    # Compile from source, because cached bytecode can miss a quick edit.
    code = compile(source, path, "exec", dont_inherit=True)
    sibling_imports.execute_module(code, module, path.parent)
    _loaded_files[path] = _LoadedFile(source, module)
    return module
