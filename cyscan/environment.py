"""Environment variables, which are how Ray and CYTools take their settings."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def with_environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for a while. `mock.patch.dict` would empty the environment under other threads."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
