"""Open a catalogue, wherever it is."""

import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from cyscan.errors import InputError

SENT = "cyscan-sent.json"  # beside a submitted job: where each path that it names is on the cluster


def resolved(location: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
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
        yield
    except InputError as error:
        raise type(error)(f"{location}: {error}") from None
    except _read_errors() as error:
        cause: Any = error.__cause__ or error  # fsspec reports a server that is down as a missing file
        cause = "no such file" if isinstance(cause, FileNotFoundError) else getattr(cause, "strerror", None) or cause
        raise InputError(f"cannot read {location}: {' '.join(str(cause).split())}") from None


def _read_errors() -> tuple[type[Exception], ...]:
    from aiohttp import ClientError

    compression = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    return OSError, ValueError, ImportError, RecursionError, ClientError, *compression


def opened(location: str, mode: str, unpack: bool = True, **options: Any) -> Any:
    """A file or URL to read from start to end. Its name says how it is compressed."""
    import fsspec.utils

    compression = fsspec.utils.infer_compression(without_query(location)) if unpack else None
    streamed = {"block_size": 0} if location.startswith(("http://", "https://")) else {}
    return fsspec.open(location, mode, compression=compression, expand=False, **streamed, **options)


@contextmanager
def text_of(location: str) -> Iterator[IO[str]]:
    """The lines of a file or URL, compressed or not."""
    with reading(location), opened(location, "rt", encoding="utf-8-sig") as lines:
        yield lines
