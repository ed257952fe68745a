"""CPU time as cyscan reports it: on one thread, without compilation."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from numba.core import event


class _Compiling(event.Listener):
    """Numba holds its compiler lock while it compiles a kernel or loads one from disk."""

    def __init__(self) -> None:
        self.depth, self.seconds = 0, 0.0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.seconds -= time.process_time()

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.process_time()


@cache
def _compiling() -> _Compiling:
    listener = _Compiling()
    event.register("numba:compiler_lock", listener)
    return listener


class Stopwatch:
    """CPU seconds since it was made, or those of another `clock`, less those spent on compiling."""

    def __init__(self, clock: Callable[[], float] = time.process_time) -> None:
        self._clock, self._start = clock, 0.0
        self._start = self.seconds

    @property
    def seconds(self) -> float:
        return self._clock() - _compiling().seconds - self._start


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are too small to gain from threads, and results must not depend on how many cores there are."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 1
    try:
        if torch:
            torch.set_num_threads(1)
        with libraries.limit(limits=1) if (libraries := _libraries(len(sys.modules))) else nullcontext():
            yield
    finally:
        if torch:
            torch.set_num_threads(before)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding the loaded libraries takes milliseconds, and only an import can add one.

    None without threadpoolctl, since the GPU benchmark runs where cyscan is not installed.
    """
    if not find_spec("threadpoolctl"):
        return None
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
