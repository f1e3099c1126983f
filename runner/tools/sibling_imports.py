"""Lets a Python tool import its siblings: the modules and packages in the same folder as its file.

Siblings are ordinary modules. They are found through `sys.path` and keep their plain names, which `pickle`,
`multiprocessing`, `importlib` and an application that imports the same module all rely on.

One process can load tools from several folders that each have, say, a `helpers.py`. So one folder at a time is
*active*: its modules hold the clashing names in `sys.modules`, and those of the other folders are set aside. Loading a
tool activates its folder. An `import` inside a function runs later, when another folder may be active, so a module with
such an import gets its own `__builtins__`, whose `__import__` activates the right folder first.
"""

import builtins
import dis
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

lock = threading.RLock()
"""Held from activating a folder until the import that needs it has finished."""

_sibling_names: dict[Path, set[str]] = {}
"""The top-level names in each folder that has a tool."""
_set_aside: dict[Path, dict[str, ModuleType]] = {}
"""For each folder, the modules that were removed from `sys.modules` because of a name clash."""
_active_folder: Path | None = None


def register_folder(folder: Path) -> None:
    """List the modules in `folder`, and make it the active folder. The caller must hold `lock`."""
    global _active_folder
    _sibling_names[folder] = {entry.name.removesuffix(".py") for entry in folder.iterdir()}
    if len(_sibling_names) > 1:
        _set_aside_clashing_modules(folder)
        sys.modules.update(_set_aside.pop(folder, {}))
    _update_sys_path(folder)
    if _SiblingFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _SiblingFinder)
    importlib.invalidate_caches()
    _active_folder = folder


def activate_folder(folder: Path) -> None:
    """Make a registered folder the active one again. The caller must hold `lock`."""
    if folder != _active_folder or str(folder) not in sys.path:
        with suppress(OSError):  # The folder may have been deleted while its modules are still in use.
            register_folder(folder)


def execute_module(code: CodeType, module: ModuleType, folder: Path) -> None:
    """Run the code of a tool's file or of a sibling, with the import hook if it needs one."""
    if _needs_import_hook(code, _sibling_names[folder]):
        module.__dict__["__builtins__"] = _HookedBuiltins(vars(builtins), __import__=_import_from_own_folder)
    exec(code, module.__dict__)


def _set_aside_clashing_modules(folder: Path) -> None:
    for name, module in list(sys.modules.items()):
        top_name = name.partition(".")[0]
        if top_name not in _sibling_names[folder]:
            continue
        owner = _find_owner(_module_location(module), top_name)
        if owner and owner != folder:
            _set_aside.setdefault(owner, {})[name] = sys.modules.pop(name)


def _module_location(module: ModuleType) -> Path:
    """Return the module's file, or the first directory of a namespace package."""
    file = getattr(module, "__file__", None)
    if file:
        return Path(file)
    directories = list(getattr(module, "__path__", ()))
    return Path(directories[0] if directories else "")


def _find_owner(location: Path, top_name: str) -> Path | None:
    """Return the tool folder whose module or package `top_name` contains `location`."""
    for folder in list(_sibling_names):
        if location == folder / f"{top_name}.py" or location.is_relative_to(folder / top_name):
            return folder
    return None


def _update_sys_path(folder: Path) -> None:
    """Put `folder` before the other tool folders, but after everything else.

    Installed packages come first, so that a user's `email.py` cannot break the libraries.
    """
    tool_folders = {str(known) for known in _sibling_names}
    installed = [entry for entry in sys.path if entry not in tool_folders]
    inactive = [entry for entry in sys.path if entry in tool_folders and entry != str(folder)]
    sys.path[:] = [*installed, str(folder), *inactive]


class _SiblingFinder:
    """Finds siblings as Python's own path finder does, and has `execute_module` run them."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top_name = name.partition(".")[0]
        if not any(top_name in names for names in list(_sibling_names.values())):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return None
        folder = _find_owner(Path(spec.origin), top_name)
        if folder is None:
            return None
        spec.loader = _SiblingLoader(name, spec.origin, folder)
        return spec


class _SiblingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: Path) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        code = self.get_code(module.__name__)
        assert code is not None
        execute_module(code, module, self._folder)


class _HookedBuiltins(dict[str, Any]):
    """The real builtins, except for `__import__`.

    A plain copy would miss later changes, such as those of `gettext.install` or `mock.patch("builtins.open")`.
    Looking up a builtin here is much slower than usual, so only modules that need the hook get it.
    """

    def __getitem__(self, name: str) -> Any:
        if name == "__import__":
            return _import_from_own_folder
        return builtins.__dict__[name]


def _needs_import_hook(module_code: CodeType, sibling_names: set[str]) -> bool:
    """Return whether the module can import a sibling after it has been loaded."""
    for code in _walk_code(module_code):
        for top_name, is_relative in _list_imports(code):
            if top_name == "pickle":  # It imports the module of each class through its caller's `__import__`.
                return True
            if code is not module_code and (is_relative or top_name in sibling_names):
                return True
    return False


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function and class in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _list_imports(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Yield the top-level name of each import statement, and whether it is relative."""
    opcodes = code.co_code[::2]
    if dis.opmap["IMPORT_NAME"] not in opcodes:  # Disassembling is slow, and most functions import nothing.
        return
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level = instructions[index - 2].argval  # An import loads its level, then its `fromlist`.
            yield instruction.argval.partition(".")[0], level != 0


def _import_from_own_folder(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    """Call the real `__import__`, with the importing module's folder active if it asks for a sibling."""
    folder = None
    if len(_sibling_names) > 1 and isinstance(globals, dict):
        package = globals.get("__package__") or ""
        absolute_name = package if level else name
        folder = _find_importer_folder(globals.get("__file__") or "", absolute_name.partition(".")[0])
    if folder is None:
        return builtins.__import__(name, globals, locals, fromlist, level)
    with lock:
        activate_folder(folder)
        return builtins.__import__(name, globals, locals, fromlist, level)


def _find_importer_folder(importer_file: str, top_name: str) -> Path | None:
    """Return the innermost tool folder that contains both `importer_file` and a module called `top_name`."""
    candidates = [
        folder
        for folder, names in list(_sibling_names.items())
        if top_name in names and Path(importer_file).is_relative_to(folder)
    ]
    return max(candidates, key=lambda folder: len(folder.parts), default=None)
