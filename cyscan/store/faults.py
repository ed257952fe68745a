"""A store that is full or away. That is never a row's fault, and a scan waits for it to pass."""

import errno
import threading
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Self

from cyscan.errors import CyscanError

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ESTALE)
PAUSE_SECONDS = 1.0


class Unavailable(OSError):
    """The store cannot be reached now. It is no CyscanError, which a stage might record as its own failure."""


class ScanStopped(CyscanError):
    """The scan cannot go on, though no row is to blame."""


def fault_in(error: BaseException | None, folder: object) -> OSError | None:
    """The fault of a disk, or of the store in `folder`, that this error is or that led to it."""
    while error is not None:
        if isinstance(error, OSError):
            path, local = Path(str(error.filename)), isinstance(folder, Path)
            missing = isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
            ours = local and path.is_relative_to(f"{folder}/staging" if missing else str(folder))
            foreign = error.errno == errno.EROFS and error.filename is not None  # a stage's own choice of folder
            if ours or isinstance(error, Unavailable) or (error.errno in DISK_ERRORS and not foreign):
                return error
        error = error.__cause__ or error.__context__
    return None


def attempts[T](work: Callable[[], T], patience: float) -> Generator[str, None, T]:
    """Try until `work` raises no OSError, pausing and yielding the cause after each one. Returns its result."""
    deadline = None
    while True:
        try:
            return work()
        except OSError as error:
            cause, deadline = " ".join(str(error).split()), deadline or time.monotonic() + patience
            if time.monotonic() >= deadline:
                waited = f"gave up on the store after {patience:g} s, and the same command resumes the scan"
                raise ScanStopped(f"{waited}: {cause}") from error
        time.sleep(PAUSE_SECONDS)
        yield cause


def patiently[T](work: Callable[[], T], patience: float) -> T:
    trials = attempts(work, patience)
    while True:
        try:
            next(trials)
        except StopIteration as done:
            return done.value


class Watch:
    """A clock that stands still while the store does not answer, so that time limits leave such time out."""

    def __init__(self, check: Callable[[], None]) -> None:
        self.seconds, self.faults = 0.0, 0
        self._check, self._closed = check, threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def after(self, seconds: float) -> float:
        """A reading that the clock passes when at least so many seconds are over."""
        return self.seconds + seconds + PAUSE_SECONDS

    def _tick(self) -> None:
        while not self._closed.wait(PAUSE_SECONDS):
            try:
                self._check()
                self.seconds += PAUSE_SECONDS
            except (OSError, ScanStopped):
                self.faults += 1
