"""What a stage is, and how a job's stages are found and put in order."""

import importlib
import inspect
import json
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from cyscan.arrays import Floats
from cyscan.catalogs.documents import validate
from cyscan.errors import InputError, located, suggestion
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.store.study import StudyStore

if TYPE_CHECKING:
    from cyscan.metrics.metric import Metric
    from cyscan.sampling.points import Points

_job_folders: set[Path] = set()  # those that were added to sys.path


@dataclass
class Row:
    """One manifold at one Kahler class, as a stage sees it. `values` holds the columns so far."""

    manifold: CalabiYau
    kahler_moduli: Floats
    seed: int
    values: Mapping[str, Any]
    store: StudyStore = field(repr=False)
    stages: Mapping[str, Mapping[str, Any]] = field(repr=False)  # the job's, with their options
    points: "Points" = field(init=False, repr=False)  # after the stage `sample`
    metric: "Metric" = field(init=False, repr=False)  # after the stage `metric`


@dataclass(frozen=True)
class Stage:
    """`function(row, **options)` returns a dictionary of the `columns`, each a bool, int, float, str or list of them.

    Under the name of one of its `tables` it returns a list of rows for that table. `needs` names the stages that run
    before it. `cost` is a rough number of seconds per row, or a function of the options that gives it; it sizes the
    shards and the time limit.
    """

    function: Callable[..., Mapping[str, Any]]
    columns: Mapping[str, Any]
    needs: tuple[str, ...] = ()
    options: type[BaseModel] | None = None
    cost: float | Callable[[Mapping[str, Any]], float] = 1.0
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def floats(names: str) -> dict[str, type]:
    """Columns of real numbers."""
    return dict.fromkeys(names.split(), float)


@cache
def built_in_stages() -> dict[str, Stage]:
    package = importlib.import_module("cyscan.scan.builtin")
    modules = (
        importlib.import_module(found.name) for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    return {name: stage for module in modules for name, stage in module.STAGES.items()}


def find_stage(name: str, folder: Path) -> Stage:
    """A built-in stage, or `module:name`. A module beside the job file is found too."""
    module, colon, attribute = name.partition(":")
    if not colon:
        if name not in built_in_stages():
            raise InputError(f"unknown stage {name!r}; {suggestion(name, built_in_stages())}")
        return built_in_stages()[name]
    if module == "__main__":
        raise InputError(f"workers cannot import the stage {name!r}; move it into a module")
    try:
        stage = getattr(_imported(module, folder), attribute)
    except Exception as error:  # the module is the user's, and may raise anything
        raise InputError(f"cannot load the stage {name!r}: {type(error).__name__}: {error}") from None
    if not isinstance(stage, Stage):
        raise InputError(f"{name!r} is not a cyscan.Stage")
    return stage


def _imported(module: str, folder: Path) -> ModuleType:
    """Two jobs that one process runs may each have a module of the same name beside them."""
    for other in _job_folders - {folder}:
        _job_folders.remove(other)
        sys.path[:] = [entry for entry in sys.path if entry != str(other)]
        for name, loaded in list(sys.modules.items()):
            if getattr(loaded, "__dict__", {}).get("__file__") == str(other / f"{name}.py"):
                del sys.modules[name]
    if str(folder) not in sys.path:
        _job_folders.add(folder)
        sys.path.append(str(folder))
    return importlib.import_module(module)


def ordered_stages(asked: Mapping[str, Mapping[str, Any]], folder: Path) -> dict[str, dict[str, Any]]:
    """The stages to run, each after those that it needs, with their options checked and completed."""
    ordered: dict[str, dict[str, Any]] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            raise InputError(f"the stage {name!r} needs itself")
        if name not in ordered:
            stage, options = find_stage(name, folder), dict(asked.get(name, {}))
            for need in stage.needs:
                add(need, (*waiting, name))
            with located(name):
                ordered[name] = _checked_options(stage, options)

    with located("stages"):
        for name in [*(name for name in built_in_stages() if name in asked), *asked]:
            add(name, ())
    return ordered


def _checked_options(stage: Stage, options: dict[str, Any]) -> dict[str, Any]:
    if stage.options:
        return validate(stage.options, options).model_dump(mode="json", exclude_none=True)
    try:
        inspect.signature(stage.function).bind(None, **options)
        return json.loads(json.dumps(options, allow_nan=False))  # as the study will keep them
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
