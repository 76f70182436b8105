"""Writing files atomically, so that a failed write leaves the existing file unchanged."""

import contextlib
import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from xopen import xopen

from metafuse.errors import InputError
from metafuse.io.sources import COMPRESSION_SUFFIXES, STANDARD_INPUT, PathLike


@contextlib.contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a binary file that replaces `path` on success. It is compressed if the suffix of `path` asks for that."""
    if os.fspath(path) == STANDARD_INPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    suffix = Path(path).suffix.lower()
    try:
        with _replacing(Path(path)) as file:
            if suffix in COMPRESSION_SUFFIXES:
                with xopen(file, "wb", threads=0, format=suffix[1:]) as packed:
                    yield packed
            else:
                yield file
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from None


def write_text(path: PathLike, text: str) -> None:
    with atomic_output(path) as file:
        file.write(text.encode())


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    if os.fspath(path) == STANDARD_INPUT:
        return
    target = Path(path)
    try:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"{path}: cannot write: it is a folder")
        if target.is_file() and any(_is_same_file(target, each) for each in inputs):
            raise InputError(f"{path}: is also an input, which writing to it would destroy; choose another name")
        _check_writable(target)
        folder = next(each for each in target.absolute().parents if each.exists())
        if not _is_stream(target) and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{path}: cannot write: {folder} is not a writable folder")
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def _check_writable(target: Path) -> None:
    """Refuse a read-only file. The operating system would let a rename replace it, so the check is made here."""
    if target.is_file() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only")


def _is_same_file(target: Path, source: PathLike) -> bool:
    with contextlib.suppress(OSError):
        found = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else Path(source).stat()
        return os.path.samestat(target.stat(), found)
    return False


def _is_stream(path: Path) -> bool:
    """Return True for a pipe or device, which must not be replaced. /dev/stdout counts even if it leads to a file."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if _is_stream(path):
        with path.open("ab") as file:
            yield file
        return
    target = path.resolve()
    _check_writable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".metafuse-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
