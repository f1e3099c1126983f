"""The bundled workflows that `runner init` copies."""

from collections.abc import Mapping
from pathlib import Path

from runner.errors import InvalidError, format_names, suggest
from runner.language.diagnostics import Source
from runner.language.yaml_reader import read_text, read_yaml

_PACKAGE = Path(__file__).parents[1]
LIBRARY = _PACKAGE / "workflows" if (_PACKAGE / "workflows").is_dir() else _PACKAGE.parent / "workflows"
"""Inside the package in a wheel, and beside it in a checkout."""

_MADE_BY_RUNS = (".db", ".jsonl")


def patterns() -> dict[str, str]:
    """Their descriptions, by name."""
    files = sorted(LIBRARY.glob("*/workflow.yaml"))
    return {f.parent.name: str(read_yaml(Source(f.name, read_text(f, f.name)), [])["description"]) for f in files}


def copy_pattern(name: str, target: Path, schemas: Mapping[str, str]) -> list[Path]:
    """Writes nothing where any of its files exists. `schemas` go in too, by file name, for completion in an editor."""
    if name not in (known := patterns()):
        raise InvalidError(f"there is no pattern `{name}`; {suggest(name, known)}")
    files = {target / ".schemas" / file: text.encode() for file, text in schemas.items()}
    for source in sorted((LIBRARY / name).rglob("*")):
        inside = source.relative_to(LIBRARY / name)
        if (
            source.is_file()
            and source.suffix not in _MADE_BY_RUNS
            and not any(part.startswith((".", "__")) for part in inside.parts)
        ):
            files[target / inside] = source.read_bytes().replace(b"$schema=../../schemas/", b"$schema=.schemas/")
    if taken := [path for path in files if (path.exists() or path.is_symlink()) and ".schemas" not in path.parts]:
        raise InvalidError(
            f"{format_names(taken, 3)} would be overwritten; name another folder: runner init {name} DIR"
        )
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.write_bytes(content)
    except OSError as error:
        raise InvalidError(f"cannot write `{error.filename}`: {error.strerror}") from None
    return [path for path in files if ".schemas" not in path.parts]
