"""Open a catalogue, wherever it is."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cyscan.errors import InputError


def resolved(location: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
    return location if "://" in location else str(folder / os.path.expanduser(location))


@contextmanager
def reading(location: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{location}: {error}") from None
    except (OSError, EOFError, ValueError, ImportError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {location}: {cause}") from None


@contextmanager
def text_of(location: str) -> Iterator[IO[str]]:
    """The lines of a file or URL, compressed or not."""
    import fsspec

    streamed = {"block_size": 0} if location.startswith(("http://", "https://")) else {}
    with (
        reading(location),
        fsspec.open(location, "rt", compression="infer", encoding="utf-8-sig", expand=False, **streamed) as lines,
    ):
        yield lines
