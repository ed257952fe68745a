"""Write files and folders so that they appear whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cyscan.errors import InputError

URL = re.compile(r"([A-Za-z][A-Za-z0-9]+):/(.*)", re.DOTALL)  # a Path keeps only one of its two slashes


def local_path(path: str | os.PathLike[str]) -> Path:
    """A path that a user gave. A `~` that names no home is part of the name."""
    if URL.match(text := os.fspath(path)):
        raise InputError(f"expected a path on a file system, not the address {text}")
    return Path(os.path.expanduser(text))


@contextmanager
def published(target: Path, staging: Path) -> Iterator[Path]:
    """A place to write to, which is then renamed. A file replaces an earlier one; of two folders, the first stays."""
    for folder in (staging, target.parent):
        folder.mkdir(exist_ok=True, parents=True)
    draft = staging / uuid.uuid4().hex
    try:
        yield draft
        for path in (*draft.rglob("*"), draft):
            _flush(path)
        try:
            draft.replace(target)
        except OSError:
            if not (draft.is_dir() and target.is_dir()):
                raise
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    """Without this, a power cut can leave the new name on an empty file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def new_folder(path: str | os.PathLike[str]) -> Path:
    """Make a folder for output. One that holds anything is refused, so that nothing is overwritten."""
    folder = local_path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name another folder, or delete this one")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return folder
