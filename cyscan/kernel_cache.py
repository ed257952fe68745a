"""Compiled kernels on disk, each in one file that is named by all that its machine code depends on.

Numba's own cache numbers its files through an index, so two processors that fill it at once can get each other's code.
It also misses edits to the files that a kernel calls, reads no folder that it cannot write, and fails without one.
"""

import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from cyscan.identity import digest


class KernelCache(NullCache):
    """It reads from any of its folders, and writes to the first that lets it."""

    def __init__(self, function: Any, *more: str) -> None:
        """`more` are other files that the kernel is made of."""
        self._name = f"{function.__module__}.{function.__name__}"
        self._source = digest(sorted(_sources(function, {}).values()), [Path(file).read_text("utf-8") for file in more])
        own = Path(function.__code__.co_filename).with_name("__pycache__")
        chosen = numba.config.CACHE_DIR
        self._folders = [Path(chosen)] if chosen else [own, Path(user_cache_dir("cyscan", False), "kernels")]

    def load_overload(self, arguments: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that compiled code needs; the rest of the compiler loads if it is called for
        for path in self._paths(arguments, context):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, arguments: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, f"{self._name} holds an address in this process"
        data = dumps(result._reduce())
        for path in self._paths(arguments, result.target_context):
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(data)
                draft.replace(path)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()
        _warn_once()

    def _paths(self, arguments: Any, context: Any) -> list[Path]:
        versions = numba.__version__, sys.implementation.cache_tag
        key = digest(self._source, list(map(str, arguments)), context.codegen().magic_tuple(), versions)
        return [folder / f"{self._name}-{key}.nbc" for folder in self._folders]


@cache
def _warn_once() -> None:
    print("warning: compiled kernels cannot be kept; set NUMBA_CACHE_DIR to a folder for them", file=sys.stderr)


def _sources(function: Any, found: dict[str, str]) -> dict[str, str]:
    """For its file, and those of the compiled functions that it can call: a digest of the text and the constants."""
    names, file = function.__globals__, function.__code__.co_filename
    constants = {name: value for name, value in names.items() if name.isupper() and isinstance(value, int | float)}
    found[file] = digest(Path(file).read_text("utf-8"), constants)
    for value in names.values():
        if isinstance(value, Dispatcher) and value.py_func.__code__.co_filename not in found:
            _sources(value.py_func, found)
    return found
