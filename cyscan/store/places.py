"""The few operations that a study needs, on a file system and on S3."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cyscan.errors import InputError
from cyscan.store.folders import URL, local_path, published
from cyscan.store.s3 import Lease, S3Path

Place = Path | S3Path
Location = str | os.PathLike[str] | S3Path
MARK = "zarr.json"  # of a complete group


def place(location: Location) -> Place:
    """
    >>> place("s3://bucket/a/b/"), str(place(Path("s3://bucket/a")))
    (S3Path(bucket='bucket', key='a/b'), 's3://bucket/a')
    """
    if isinstance(location, S3Path):
        return location
    if not (url := URL.match(os.fspath(location))):
        return local_path(location).absolute()
    names = [name for name in url[2].split("/") if name]
    if url[1].lower() != "s3" or not names or not re.fullmatch(r"[\w.-]+", names[0]) or {".", ".."} & set(names):
        raise InputError(f"expected a folder or s3://BUCKET/PREFIX, not {os.fspath(location)}")
    if re.search(r"[\\\x00-\x1f\x7f]", url[2]):  # some servers take a backslash for a slash
        raise InputError(f"an address on S3 cannot hold a backslash or a control character: {os.fspath(location)!r}")
    return S3Path(names[0], "/".join(names[1:]))


def listing(folder: Place) -> Iterator[tuple[str, str]]:
    """Each file below the folder: its name from there, and a stamp of its size and of when or what was written."""
    return folder.listing() if isinstance(folder, S3Path) else _files(str(folder), "")


def _files(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as found:
        for item in found:
            if item.is_dir():
                yield from _files(item.path, f"{prefix}{item.name}/")
                continue
            with suppress(FileNotFoundError):
                status = item.stat()
                yield prefix + item.name, f"{status.st_size} {status.st_mtime_ns}"


def remove_file(file: Place) -> None:
    file.delete() if isinstance(file, S3Path) else file.unlink(missing_ok=True)


def remove_folder(folder: Place) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif names := [name for name, _ in folder.listing()]:
        folder.delete(names)


def copy_file(source: Place, target: Place, staging: Place) -> None:
    if isinstance(source, S3Path) and isinstance(target, S3Path):
        source.copy_to(target)
        return
    with publishing(target, staging) as draft:
        draft.write_bytes(source.read_bytes())


@contextmanager
def publishing(target: Place, staging: Place) -> Iterator[Path]:
    """A local path at which to write a file or a Zarr group, which then appears at `target` whole or not at all.

    A file replaces an earlier one; of two groups, the first stays.
    """
    if isinstance(target, Path):
        with published(target, staging if isinstance(staging, Path) else target.parent) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="cyscan-") as scratch:
        yield (draft := Path(scratch, "draft"))
        if draft.is_file():
            target.put(draft)
            return
        with locked(staging / f"{target.name}.upload", wait=True):
            if not (target / MARK).exists():
                for name in sorted((name for name, _ in listing(draft)), key=MARK.__eq__):
                    (target / name).put(draft / name)


@contextmanager
def locked(file: Place, wait: bool) -> Iterator[bool]:
    """Whether the lock was got, which it always is with `wait`. It ends with its holder, however that ends."""
    from filelock import FileLock, Timeout

    lock = Lease(file) if isinstance(file, S3Path) else FileLock(file, fallback_to_soft=False)
    try:
        got = lock.acquire(wait) if isinstance(lock, Lease) else bool(lock.acquire(blocking=wait))
    except Timeout:
        got = False
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        raise InputError(f"the file system of {file.parent} has no flock; mount it with that, or use S3") from None
    try:
        yield got
    finally:
        if got:
            lock.release()
