"""Opening a file or standard input, decompressing it, and reading it in blocks of lines within size limits."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

import attrs
from xopen import xopen

from metafuse.errors import InputError

STANDARD_INPUT = "-"
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
MAX_LINE = 1 << 20
MAX_SIZE = 4 << 30
# Real runs compress by a factor of 30 at most, so a file that expands far more is refused long before MAX_SIZE.
MAX_EXPANSION = 250
ALWAYS_ALLOWED = 64 << 20
# The size of a pipe cannot be checked in advance, so reading must stop while its content still fits in memory.
MAX_PIPED_SIZE, MAX_PIPED_LINES = 512 << 20, 10_000_000
_BLOCK = 4 << 20
CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>")
MERGE_CONFLICT = "a merge-conflict marker; the file holds two versions of itself"


PathLike: TypeAlias = str | os.PathLike[str]


@attrs.frozen
class Block:
    """A piece of a text file, with the number of its first line."""

    first_line: int
    text: bytes
    """The text in UTF-8, with every line ending converted to `\\n`."""


def plain_name(path: PathLike) -> str:
    """Return the file's name without its compression suffix, if it has one."""
    if os.fspath(path) == STANDARD_INPUT:
        return "stdin"
    file = Path(path)
    name = file.stem if file.suffix.lower() in COMPRESSION_SUFFIXES else file.name
    return os.fsencode(name).decode(errors="replace")


class Source:
    """A context manager that opens a file or standard input, and decompresses it as it is read."""

    def __init__(self, path: PathLike, label: str = "") -> None:
        self.path = os.fspath(path)
        self.label = label or ("standard input" if self.path == STANDARD_INPUT else self.path)
        self._files = contextlib.ExitStack()
        self._size = self._lines = 0

    def __enter__(self) -> "Source":
        with self._explaining(), contextlib.ExitStack() as files:
            piped = self.path == STANDARD_INPUT
            stored = sys.stdin.buffer if piped else files.enter_context(Path(self.path).open("rb"))
            self._is_pipe = not stored.seekable() or Path(self.path).is_char_device()
            if not piped and os.fstat(stored.fileno()).st_size > MAX_SIZE:
                raise self._too_large()
            self._stored = _Counting(stored)
            # xopen is given no file name, so it detects the compression from the content.
            unpacked = files.enter_context(xopen(io.BufferedReader(self._stored), "rb", threads=0))
            self._stream = io.BufferedReader(unpacked, 1 << 16)  # type: ignore[type-var]
            start = self._stream.peek(1 << 12)
            self._encoding = json.detect_encoding(start)
            self.start: bytes = start if "utf-8" in self._encoding else start.decode(self._encoding, "ignore").encode()
            """The first bytes, from which the format is recognised. Text is given in UTF-8."""
            self._files = files.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def read(self) -> bytes:
        with self._explaining():
            return b"".join(self._metered(part) for part in iter(lambda: self._stream.read(_BLOCK), b""))

    def text(self) -> str:
        """Return the whole text. The limit on line length does not apply, since JSON may be one long line."""
        return b"".join(block.text for block in self.blocks(whole_lines=False)).decode()

    def blocks(self, *, whole_lines: bool = True) -> Iterator[Block]:
        reader = io.TextIOWrapper(self._stream, encoding=self._encoding, errors="surrogateescape")
        self._files.push(reader)
        line = 1
        with self._explaining():
            while text := reader.read(_BLOCK):
                if whole_lines:
                    text += reader.readline(MAX_LINE + 1)
                    self._check_line_lengths(text, line)
                yield Block(line, self._metered(self._encoded(text, line)))
                line += text.count("\n")

    def _encoded(self, text: str, line: int) -> bytes:
        try:
            # Files that were joined with `cat` can have byte-order marks in the middle.
            encoded = text.replace("\n\ufeff", "\n").removeprefix("\ufeff").encode()
            position = text.find("\0")
        except UnicodeEncodeError as error:
            text, position = error.object, error.start
        if position >= 0:
            line += text.count("\n", 0, position)
            raise InputError(f"{self.label}, line {line}: this is not UTF-8 text; save it as text in UTF-8")
        return encoded

    def _check_line_lengths(self, text: str, line: int) -> None:
        start = 0
        while len(text) - start > MAX_LINE:
            end = text.rfind("\n", start, start + MAX_LINE + 1)
            if end < 0:
                line += text.count("\n", 0, start)
                raise InputError(f"{self.label}, line {line}: longer than the limit of {MAX_LINE:,} characters")
            start = end + 1

    def _metered(self, part: bytes) -> bytes:
        self._size += len(part)
        self._lines += part.count(b"\n") if self._is_pipe else 0
        if self._is_pipe and (self._size > MAX_PIPED_SIZE or self._lines > MAX_PIPED_LINES):
            raise InputError(
                f"{self.label}: a pipe may give at most {MAX_PIPED_SIZE >> 20} MiB and {MAX_PIPED_LINES:,} lines; "
                "save it as a file, and give that file's path instead"
            )
        if self._size > MAX_SIZE:
            raise self._too_large()
        if self._size > max(ALWAYS_ALLOWED, MAX_EXPANSION * self._stored.count):
            raise InputError(
                f"{self.label}: decompresses to over {MAX_EXPANSION} times its size, which is the limit; "
                "if you trust the file, decompress it first"
            )
        return part

    def _too_large(self) -> InputError:
        return InputError(f"{self.label}: its content is larger than the limit of {MAX_SIZE >> 30} GiB")

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except UnicodeError:
            raise InputError(f"{self.label}: this is not text, or it is cut short; save it as text in UTF-8") from None
        except Exception as error:  # each decompression library has exceptions of its own
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"{self.label}: {error.strerror}") from None
            raise InputError(f"{self.label}: the archive is corrupt or cut short ({error})") from None


class _Counting(io.RawIOBase):
    """Counts the bytes that are read before decompression, since a pipe cannot report its size."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.count = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        part = self._stream.read(len(buffer))
        buffer[: len(part)] = part
        self.count += len(part)
        return len(part)
