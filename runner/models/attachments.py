"""Loads the files that a node lists under `attach`."""

import hashlib
from pathlib import Path

from runner.errors import NodeError
from runner.journal.writer import Journal
from runner.json_data import Json, abbreviate
from runner.language.inputs import read_attachment
from runner.messages import Attachment


def load_attachments(paths: Json, folder: Path, journal: Journal) -> tuple[Attachment, ...]:
    """Load a path, or nested lists of paths. Nulls, such as an unset optional input, are skipped."""
    match paths:
        case None:
            return ()
        case str():
            return (_load_attachment(folder / paths, journal),)
        case list():
            attachments: list[Attachment] = []
            for item in paths:
                attachments += load_attachments(item, folder, journal)
            return tuple(attachments)
        case _:
            raise NodeError(f"`attach` takes file paths, not {abbreviate(paths)}")


def _load_attachment(path: Path, journal: Journal) -> Attachment:
    """Read a file from disk, or from the journal if it was recorded and no longer exists."""
    recorded = journal.state.files.get(str(path))
    if recorded and not path.exists():
        return Attachment(**recorded, content=journal.store.file_content(recorded["digest"]))
    media_type, content = read_attachment(path)
    return Attachment(str(path), media_type, hashlib.sha256(content).hexdigest(), content)
