"""A run's files on their way to a worker, through the journal and with secrets masked."""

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
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.cluster.bundle_contents import required_files
from runner.errors import InvalidError, format_names
from runner.journal.store import Store
from runner.language.loader import LoadedWorkflow
from runner.secrets import SECRETS

MAX_BYTES = 50_000_000
KEPT_SECONDS = 3 * 86400


@dataclass(frozen=True)
class Bundle:
    digest: str
    entry: str
    """The path in it of the file that it is about."""
    content: bytes

    def put(self, store: Store, run: str) -> dict[str, str]:
        """Gives what an event needs to name it."""
        store.put_file(run, self.digest, self.content)
        return {"digest": self.digest, "entry": self.entry}


def bundle_workflow(loaded: LoadedWorkflow, *, mock: bool) -> Bundle:
    files = required_files(loaded, mock=mock)
    return _packed(files, Path(os.path.commonpath([file.parent for file in files])), loaded.workflow.path)


def bundle_file(path: Path) -> Bundle:
    return _packed([path], path.parent, path)


def _packed(files: Iterable[Path], root: Path, entry: Path) -> Bundle:
    try:
        found = {file: file.stat() for file in sorted(files)}
        if (size := sum(status.st_size for status in found.values())) > MAX_BYTES:
            raise InvalidError(
                f"the files that {entry.name} names take {size / 1e6:,.0f} MB, and {MAX_BYTES // 10**6} MB can travel; "
                f"put `{max(found, key=lambda file: found[file].st_size)}` on the workers, and name it by its full path"
            )
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file, status in found.items():
                member = zipfile.ZipInfo(file.relative_to(root).as_posix())
                member.external_attr = (0o600 | status.st_mode & stat.S_IXUSR) << 16
                archive.writestr(member, _bytes(SECRETS.mask(_text(file.read_bytes()))), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise InvalidError(f"cannot read `{error.filename}` to send it to the cluster: {error.strerror}") from None
    return Bundle(hashlib.sha256(buffer.getvalue()).hexdigest(), entry.relative_to(root).as_posix(), buffer.getvalue())


class BundleCache:
    """Where a worker unpacks. The folder is the same on like machines, since a file's path is part of a request."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, Path(tempfile.gettempdir(), f"runner-{getpass.getuser()}")
        self._unpacked: dict[str, list[Path]] = {}
        self._swept = 0.0

    def root_of(self, digest: str) -> Path:
        """Raises `InvalidError`."""
        root, known = self._folder / digest[:24], self._unpacked.pop(digest, None)
        if not known or not all(map(Path.exists, known)):  # the system may clear old files away
            try:
                known = self._unpack(self._store.file_content(digest), root)
            except OSError as error:
                raise InvalidError(f"cannot unpack into {root} ({error.strerror}); mend that, or set TMPDIR") from None
        self._unpacked = dict(list(self._unpacked.items())[-63:]) | {digest: known}
        os.utime(root)
        self._sweep()
        return root

    def _sweep(self) -> None:
        if (now := time.time()) > self._swept + 3600:
            self._swept = now
            for root in self._folder.iterdir():
                with suppress(OSError):
                    if root.stat().st_mtime < now - KEPT_SECONDS:
                        shutil.rmtree(root)

    def _unpack(self, content: bytes, root: Path) -> list[Path]:
        self._folder.mkdir(0o700, exist_ok=True)
        status = self._folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise InvalidError(f"other users can write to {self._folder}; delete it, or set TMPDIR")
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {root / member.filename: member for member in archive.infolist()}
            for path, member in members.items():
                if not path.exists():
                    _write(path, archive.read(member), member.external_attr >> 16)
        return list(members)


def _write(path: Path, sealed: bytes, mode: int) -> None:
    """At one stroke, since workers on one machine share the folder."""
    text = SECRETS.unmask(_text(sealed), missing := set[str]())
    if missing:
        raise InvalidError(
            f"{path.name} holds the value of {format_names(sorted(missing))}, which never travels; set it"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name(f".{uuid.uuid4().hex}")).write_bytes(_bytes(str(text)))
    draft.chmod(mode)
    draft.replace(path)


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
