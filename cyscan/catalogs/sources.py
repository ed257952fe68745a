"""Open a catalogue, wherever it is."""

import io
import itertools
import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from cyscan.errors import InputError

MAX_HELD = 50_000_000  # characters in one line, or in a list that is read whole
MAX_ROW = 20_000  # characters in a line of a format that has a row to a line
HEAD_LINES, HEAD_CHARACTERS = 2_000, 1_000_000  # the first record starts within them

SENT = "cyscan-sent.json"  # beside a submitted job: where each path that it names is on the cluster


def resolved(location: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
    if "\0" in location:
        raise InputError("a path cannot hold the character NUL")
    if (folder / SENT).exists():
        location = json.loads((folder / SENT).read_bytes()).get(location, location)
    return location if "://" in location else str(folder / os.path.expanduser(location))


def without_query(location: str) -> str:
    """
    >>> without_query("https://host/v26.gz?download=true"), without_query("why?.txt")
    ('https://host/v26.gz', 'why?.txt')
    """
    return location.partition("?")[0] if "://" in location else location


@contextmanager
def reading(location: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line."""
    try:
        if "::" in location:  # some links of such a chain render templates, or load pickles
            raise InputError("a chain of file systems, with ::, is not read")
        yield
    except InputError as error:
        raise type(error)(f"{location}: {error}") from None
    except UnicodeDecodeError:
        hint = "save it as that, or if it is compressed, end its name with .gz, .bz2, .xz, .zst or .zip"
        raise InputError(f"{location}: it is not UTF-8 text; {hint}") from None
    except _read_errors() as error:
        cause: Any = error.__cause__ or error  # fsspec reports a server that is down as a missing file
        cause = "no such file" if isinstance(cause, FileNotFoundError) else getattr(cause, "strerror", None) or cause
        raise InputError(f"cannot read {location}: {' '.join(str(cause).split())}") from None


def _read_errors() -> tuple[type[Exception], ...]:
    from aiohttp import ClientError
    from compression.zstd import ZstdError

    unpacking = (EOFError, zlib.error, lzma.LZMAError, ZstdError, zipfile.BadZipFile)
    return OSError, ValueError, ImportError, RuntimeError, ClientError, *unpacking


@contextmanager
def opened(location: str, mode: str, unpack: bool = True) -> Iterator[Any]:
    """A file or URL to read from start to end. Its name says how it is compressed."""
    import fsspec.utils

    compression = fsspec.utils.infer_compression(without_query(location)) if unpack else None
    zipped = compression == "zip"  # fsspec would give its first member, and pass over the rest
    streamed = {"block_size": 0} if location.startswith(("http://", "https://")) and not zipped else {}
    with fsspec.open(location, mode, compression=None if zipped else compression, expand=False, **streamed) as file:
        yield _only_member(zipfile.ZipFile(file)) if zipped else file


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    """Folders and hidden files, such as those that macOS adds, do not count."""
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise InputError(f"the archive holds {len(names)} files; unpack it, and name one list")
    return archive.open(names[0])


@contextmanager
def text_of(location: str) -> Iterator[Iterator[str]]:
    """The lines of a file or URL, compressed or not."""
    with reading(location), opened(location, "rb") as file:
        yield _lines(io.TextIOWrapper(file, encoding="utf-8"))


def _lines(file: IO[str]) -> Iterator[str]:
    """Where files were joined, a byte order mark can start any line."""
    for number, line in enumerate(limited(iter(lambda: file.readline(MAX_HELD + 1), ""), MAX_HELD), start=1):
        if "\0" in line:  # the line would pass for a title, and its record be lost
            raise InputError(f"line {number} is not text: the file is damaged, or is a tar archive to unpack first")
        yield line.lstrip("\ufeff")


def limited(lines: Iterable[str], length: int = MAX_ROW) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        if len(line) > length:
            raise InputError(f"line {number} is longer than the limit of {length:,} characters")
        yield line


def head_of(lines: Iterable[str]) -> tuple[list[str], Iterator[str]]:
    """The first lines, which show the format, and then all the lines."""
    lines, head, size = iter(lines), [], 0
    for line in itertools.islice(lines, HEAD_LINES):
        head.append(line[:HEAD_CHARACTERS])
        if (size := size + len(line)) > HEAD_CHARACTERS:
            return head, itertools.chain(head[:-1], [line], lines)
    return head, itertools.chain(head, lines)


def joined(lines: Iterable[str]) -> str:
    whole = io.StringIO()
    for line in lines:
        whole.write(line)
        if whole.tell() > MAX_HELD:
            raise InputError(f"a list in JSON is read whole, and this is past the limit of {MAX_HELD:,} characters")
    return whole.getvalue()
