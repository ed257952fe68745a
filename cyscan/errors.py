"""The errors that cyscan raises on purpose. Each carries one line that names the place and the cause."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class CyscanError(Exception):
    """Base class. In a scan it becomes a `failed` row; a command exits with status 1."""


class InputError(CyscanError, ValueError):
    """The input is wrong. A command exits with status 2."""


class OutOfScope(InputError):
    """The input is well formed, but the computation does not apply to it. In a scan it becomes a `skipped` row."""


class FitError(CyscanError):
    """No attempt gave a positive metric with the right volume."""


class StoreError(CyscanError):
    """Stored data is damaged."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` before the message of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def closest(word: object, known: Iterable[str]) -> str | None:
    """The known word that this may be a misspelling of."""
    names = {name.lower(): name for name in known}
    return next(map(names.get, difflib.get_close_matches(str(word)[:100].lower(), names, n=1)), None)


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word.

    >>> suggestion("kaehler", ["kahler", "stages"])
    "did you mean 'kahler'?"
    """
    close = closest(word, known := list(known))
    return f"did you mean {close!r}?" if close else f"expected one of: {', '.join(known)}"
