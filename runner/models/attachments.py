"""From the paths that a node attaches to what a model is sent."""

import hashlib
from pathlib import Path

from runner.errors import NodeError
from runner.journal.writer import Journal
from runner.json_data import Json, abbreviate
from runner.language.inputs import read_attachment
from runner.messages import Attachment


def load_attachments(paths: Json, folder: Path, journal: Journal) -> tuple[Attachment, ...]:
    """Nulls, as of an optional input, are left out. A file that is gone is taken from the journal."""
    if isinstance(paths, list):
        return tuple(file for path in paths for file in load_attachments(path, folder, journal))
    if paths is None:
        return ()
    if not isinstance(paths, str):
        raise NodeError(f"`attach` takes the paths of files, not {abbreviate(paths)}")
    path = folder / paths
    if (recorded := journal.record.files.get(str(path))) and not path.exists():
        return (Attachment(**recorded, content=journal.store.file_content(recorded["digest"])),)
    media_type, content = read_attachment(path)
    return (Attachment(str(path), media_type, hashlib.sha256(content).hexdigest(), content),)
