"""End the work in good order, also on Ctrl-C and SIGTERM."""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

TIDYING_SECONDS = 20


@contextmanager
def same_handler(number: signal.Signals) -> Iterator[object]:
    """Gives the signal's handler, and puts that back afterwards; or None, where Python cannot set it."""
    handler = signal.getsignal(number) if threading.current_thread() is threading.main_thread() else None
    try:
        yield handler
    finally:
        if handler is not None:
            signal.signal(number, handler)


@contextmanager
def terminable() -> Iterator[None]:
    """Inside, SIGTERM acts as Ctrl-C, unless the program has its own use for it."""
    with same_handler(signal.SIGTERM) as handler:
        if handler == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield


@contextmanager
def resumable(work: str) -> Iterator[None]:
    """Say how to go on, if the work inside is stopped."""
    try:
        with terminable():
            yield
    except KeyboardInterrupt:
        print(f"stopped; the same command resumes the {work}", file=sys.stderr)
        raise


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """No signal reaches it there. Unlike an executor's thread, it does not hold up the exit.

    Wait for the future: after Ctrl-C in `Thread.join`, Python takes a running thread for ended.
    """
    future = Future[T]()

    def call() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def undisturbed(tidy: Callable[[], None]) -> None:
    """A further Ctrl-C or SIGTERM takes effect when this is done."""
    stops: list[int] = []
    with same_handler(signal.SIGINT) as on_int, same_handler(signal.SIGTERM) as on_term:
        for number, handler in ((signal.SIGINT, on_int), (signal.SIGTERM, on_term)):
            if handler is not None:
                signal.signal(number, lambda received, _: stops.append(received))
        wait([future := in_thread(tidy)], TIDYING_SECONDS)
    if stops:
        signal.raise_signal(stops[0])
    if future.done():
        future.result()


def leave_ray() -> None:
    """`ray.shutdown`, with the garbage collector off.

    Ray ends the whole process if another thread frees an ObjectRef meanwhile. Its errors leave those in cycles, and
    any thread that allocates, such as the tracker's, can set the collector off.
    """
    import ray

    collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if collecting:
            gc.enable()
