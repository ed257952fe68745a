"""The one way in which a file leads to code: a job names a stage or a network as `module:name`."""

import importlib
import inspect
import sys
from functools import reduce
from types import ModuleType
from typing import Any


def named_object(name: str) -> Any:
    """The object of that name. Its module is the user's, and may raise anything.

    A job holds no code of its own. So that it cannot make some out of what Python brings, such as `os:kill`, the
    standard library is refused, also by way of another module, and so are the programs that importing would start.
    """
    module, _, attributes = name.partition(":")
    _check_home(module)
    if "__main__" in module.split(".")[1:]:
        raise ImportError("it is a program, which importing would start")
    found = reduce(_attribute, attributes.split("."), importlib.import_module(module))
    if inspect.isclass(found) or inspect.isroutine(found):
        _check_home(getattr(found, "__module__", None) or "builtins")
    return found


def _attribute(owner: Any, name: str) -> Any:
    if name.startswith("__"):
        raise ImportError(f"{name} is private to Python")
    if isinstance(found := getattr(owner, name), ModuleType):
        _check_home(found.__name__)
    return found


def _check_home(module: str) -> None:
    if module.partition(".")[0] in sys.stdlib_module_names:
        raise ImportError(f"{module} is in Python's standard library; name a module of your own")
