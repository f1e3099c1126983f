"""The bundled workflows that `runner init` copies."""

from collections.abc import Mapping
from pathlib import Path

from runner.errors import InvalidError, format_names, suggest
from runner.language.diagnostics import Source
from runner.language.yaml_reader import read_text, read_yaml

_PACKAGE = Path(__file__).parents[1]
LIBRARY = _PACKAGE / "workflows" if (_PACKAGE / "workflows").is_dir() else _PACKAGE.parent / "workflows"
"""Inside the package in a wheel, and beside it in a checkout."""

_OUTPUT_SUFFIXES = (".db", ".jsonl")
"""Running a pattern in the checkout creates such files."""


def patterns() -> dict[str, str]:
    """Return the description of each pattern, by name."""
    descriptions = {}
    for file in sorted(LIBRARY.glob("*/workflow.yaml")):
        workflow = read_yaml(Source(file.name, read_text(file, file.name)), [])
        descriptions[file.parent.name] = str(workflow["description"])
    return descriptions


def copy_pattern(name: str, target: Path, schemas: Mapping[str, str]) -> list[Path]:
    """Copy a pattern and return its new files. If one of them exists, write nothing.

    `schemas` are written too, by file name, for completion in an editor.
    """
    known = patterns()
    if name not in known:
        raise InvalidError(f"there is no pattern `{name}`; {suggest(name, known)}")
    files = {target / relative: content for relative, content in _read_pattern(LIBRARY / name).items()}
    existing = [path for path in files if path.exists() or path.is_symlink()]
    if existing:
        raise InvalidError(
            f"{format_names(existing, 3)} would be overwritten; name another folder: runner init {name} DIR"
        )
    schema_files = {target / ".schemas" / file_name: text.encode() for file_name, text in schemas.items()}
    try:
        for path, content in (schema_files | files).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.write_bytes(content)
    except OSError as error:
        raise InvalidError(f"cannot write `{error.filename}`: {error.strerror}") from error
    return list(files)


def _read_pattern(folder: Path) -> dict[Path, bytes]:
    files = {}
    for source in sorted(folder.rglob("*")):
        relative = source.relative_to(folder)
        is_hidden = any(part.startswith((".", "__")) for part in relative.parts)
        if source.is_file() and source.suffix not in _OUTPUT_SUFFIXES and not is_hidden:
            files[relative] = source.read_bytes().replace(b"$schema=../../schemas/", b"$schema=.schemas/")
    return files
