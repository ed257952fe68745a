"""A limit on CPU time that long computations check as they go. It needs no signal, so it works in any thread."""

import math
import time

from cyscan.errors import CyscanError, InputError


class Undecided(CyscanError):
    """A computation reached its limit on time or size, so the answer is not known."""


class Budget:
    """CPU seconds of the calling thread, counted from now. None is no limit."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not seconds > 0:
            raise InputError(f"the time limit must be a positive number of seconds, not {seconds}")
        self.seconds = seconds
        self._end = math.inf if seconds is None else time.thread_time() + seconds

    def check(self) -> None:
        if self.seconds is not None and time.thread_time() > self._end:
            raise Undecided(f"the limit of {self.seconds:g} CPU seconds was reached")


UNLIMITED = Budget()
