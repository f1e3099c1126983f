"""Bundles: zip archives that carry a run's files to a worker through the journal, with secrets masked."""

import getpass
import hashlib
import io
import os
import shutil
import stat
import tempfile
import time
import uuid
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.cluster.bundle_contents import required_files
from runner.errors import InvalidError, format_names
from runner.journal.events import BundleReference
from runner.journal.store import Store
from runner.language.loader import LoadedWorkflow
from runner.secrets import SECRETS

MAX_BYTES = 50_000_000

_KEEP_UNUSED_SECONDS = 3 * 86400
_CLEANUP_INTERVAL = 3600
_MAX_REMEMBERED_BUNDLES = 64
_MODE_SHIFT = 16
"""A zip archive keeps a file's Unix mode in the upper half of `external_attr`."""


@dataclass(frozen=True)
class Bundle:
    digest: str
    entry: str
    """The path of its main file in the archive."""
    content: bytes

    def upload(self, store: Store, run: str) -> BundleReference:
        store.put_file(run, self.digest, self.content)
        return BundleReference(digest=self.digest, entry=self.entry)


def bundle_workflow(loaded: LoadedWorkflow, *, mock: bool) -> Bundle:
    files = required_files(loaded, mock=mock)
    root = Path(os.path.commonpath([file.parent for file in files]))
    return _pack(files, root, loaded.workflow.path)


def bundle_file(path: Path) -> Bundle:
    return _pack([path], path.parent, path)


def _pack(files: Iterable[Path], root: Path, entry: Path) -> Bundle:
    buffer = io.BytesIO()
    try:
        stats = {file: file.stat() for file in sorted(files)}
        _check_size(stats, entry)
        with zipfile.ZipFile(buffer, "w") as archive:
            for file, file_stat in stats.items():
                member = zipfile.ZipInfo(file.relative_to(root).as_posix())
                mode = 0o600 | (file_stat.st_mode & stat.S_IXUSR)
                member.external_attr = mode << _MODE_SHIFT
                archive.writestr(member, _mask(file.read_bytes()), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise InvalidError(f"cannot read `{error.filename}` to send it to the cluster: {error.strerror}") from error
    content = buffer.getvalue()
    return Bundle(hashlib.sha256(content).hexdigest(), entry.relative_to(root).as_posix(), content)


def _check_size(stats: Mapping[Path, os.stat_result], entry: Path) -> None:
    total = sum(file_stat.st_size for file_stat in stats.values())
    if total > MAX_BYTES:
        largest = max(stats, key=lambda file: stats[file].st_size)
        raise InvalidError(
            f"the files that {entry.name} names take {total / 1e6:,.0f} MB, and at most {MAX_BYTES // 10**6} MB can "
            f"be sent; put `{largest}` on the workers, and name it by its full path"
        )


class BundleCache:
    """The bundles that a worker has unpacked.

    Their folder is the same on similar machines, because a file's path can be part of a request.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = Path(tempfile.gettempdir(), f"runner-{getpass.getuser()}")
        self._files_by_digest: dict[str, list[Path]] = {}
        """Least recently used first."""
        self._next_cleanup = 0.0

    def unpack(self, bundle: BundleReference) -> Path:
        """Unpack a bundle if needed, and return the path of its main file. This blocks."""
        digest = bundle["digest"]
        root = self._folder / digest[:24]
        files = self._files_by_digest.pop(digest, None)
        if not files or not all(file.exists() for file in files):  # The system may delete old temporary files.
            try:
                files = self._extract(self._store.file_content(digest), root)
            except OSError as error:
                raise InvalidError(f"cannot unpack into {root} ({error.strerror}); fix that, or set TMPDIR") from error
        self._files_by_digest[digest] = files
        if len(self._files_by_digest) > _MAX_REMEMBERED_BUNDLES:
            del self._files_by_digest[next(iter(self._files_by_digest))]
        os.utime(root)
        self._delete_unused()
        return root / bundle["entry"]

    def _extract(self, content: bytes, root: Path) -> list[Path]:
        self._folder.mkdir(0o700, exist_ok=True)
        folder_stat = self._folder.lstat()
        if folder_stat.st_uid != os.getuid() or folder_stat.st_mode & 0o077:
            raise InvalidError(f"other users can write to {self._folder}; delete it, or set TMPDIR")
        files = []
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                path = root / member.filename
                if not path.exists():
                    _write_atomically(path, _unmask(archive.read(member), path), member.external_attr >> _MODE_SHIFT)
                files.append(path)
        return files

    def _delete_unused(self) -> None:
        now = time.time()
        if now <= self._next_cleanup:
            return
        self._next_cleanup = now + _CLEANUP_INTERVAL
        for root in self._folder.iterdir():
            with suppress(OSError):
                if root.stat().st_mtime < now - _KEEP_UNUSED_SECONDS:
                    shutil.rmtree(root)


def _write_atomically(path: Path, content: bytes, mode: int) -> None:
    """Write through a temporary file, because the workers on one machine share the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}")
    temporary.write_bytes(content)
    temporary.chmod(mode)
    temporary.replace(path)


def _mask(content: bytes) -> bytes:
    text: str = SECRETS.mask(content.decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")


def _unmask(content: bytes, path: Path) -> bytes:
    missing: set[str] = set()
    text = SECRETS.unmask(content.decode(errors="surrogateescape"), missing)
    if missing:
        names = format_names(sorted(missing))
        raise InvalidError(f"{path.name} contains the value of {names}, which is never sent; set it on the workers")
    return str(text).encode(errors="surrogateescape")
