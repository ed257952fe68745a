"""What a stage is, and how a job's stages are found and put in order."""

import importlib
import inspect
import json
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from cyscan.arrays import Floats
from cyscan.catalogs.documents import leaves, validate
from cyscan.catalogs.named_code import named_object
from cyscan.errors import InputError, located, suggestion
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.scan.job import Kahler
from cyscan.store.expressions import names_in
from cyscan.store.study import StudyStore

if TYPE_CHECKING:
    from cyscan.metrics.metric import Metric
    from cyscan.sampling.points import Points

_job_folders: set[Path] = set()  # those that were added to sys.path

Options = Mapping[str, Any]


@dataclass
class Row:
    """One manifold at one Kahler class, as a stage sees it."""

    manifold: CalabiYau
    kahler_moduli: Floats
    seed: int
    values: Mapping[str, Any]  # the columns so far; the others are None
    tables: Mapping[str, Sequence[Mapping[str, Any]]] = field(repr=False)  # its rows in earlier stages' tables
    store: StudyStore = field(repr=False)
    stages: Mapping[str, Options] = field(repr=False)  # the job's, with their options
    kahler: Kahler = field(repr=False)  # the job's classes
    folder: Path = field(repr=False)  # where the job's relative paths start

    @cached_property
    def points(self) -> "Points":
        """After the stage `sample`, which may have run in an earlier job."""
        from cyscan.scan.builtin.sample import stored_points

        return stored_points(self, self._options_of("sample", "points_key"))

    @cached_property
    def metric(self) -> "Metric":
        """After the stage `metric`, which sets it. If that ran in an earlier job, it now finds the stored one."""
        built_in_stages()["metric"].function(self, **self._options_of("metric", "metric_key"))
        return vars(self)["metric"]

    def _options_of(self, stage: str, column: str) -> Options:
        if not self.values.get(column):
            raise InputError(f"the stage {stage} has not run on this row; name it in `needs`")
        return self.stages[stage]


def _on_cuda(options: Options) -> float:
    return float(any(key == "device" and str(value).startswith("cuda") for key, value in leaves(options)))


@dataclass(frozen=True)
class Stage:
    """`function(row, **options)` returns a dictionary of the `columns`, each a bool, int, float, str or list of them.

    Under the name of one of its `tables` it returns a list of rows for that table. `needs` names the stages that run
    before it. `cost` is a rough number of seconds per row, which sizes the shards and the time limit, and `gpus` is the
    share of a GPU that it needs, at most 1; each may be a function of the options.

    A study keeps a stage's results for as long as its options stay the same. `inputs(options, folder)` gives further
    options that stand for the files that it reads, and `depends(options, kahler)` gives, as JSON values, what its
    results take from the job's Kahler classes.
    """

    function: Callable[..., Mapping[str, Any]]
    columns: Mapping[str, Any]
    needs: tuple[str, ...] = ()
    options: type[BaseModel] | None = None
    cost: float | Callable[[Options], float] = 1.0
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    gpus: float | Callable[[Options], float] = _on_cuda
    inputs: Callable[[Options, Path], Options] | None = None
    depends: Callable[[Options, Kahler], Any] | None = None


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
    module, colon, _ = name.partition(":")
    if not colon:
        if name not in built_in_stages():
            raise InputError(f"unknown stage {name!r}; {suggestion(name, built_in_stages())}")
        return built_in_stages()[name]
    if module == "__main__":
        raise InputError(f"workers cannot import the stage {name!r}; move it into a module")
    try:
        stage = _imported(name, folder)
    except Exception as error:  # the module is the user's, and may raise anything
        raise InputError(f"cannot load the stage {name!r}: {type(error).__name__}: {error}") from None
    if not isinstance(stage, Stage):
        raise InputError(f"{name!r} is not a cyscan.Stage")
    return stage


def _imported(name: str, folder: Path) -> Any:
    """Two jobs that one process runs may each have a module of the same name beside them."""
    for other in _job_folders - {folder}:
        _job_folders.remove(other)
        sys.path[:] = [entry for entry in sys.path if entry != str(other)]
        for module, loaded in list(sys.modules.items()):
            if getattr(loaded, "__dict__", {}).get("__file__") == str(other / f"{module}.py"):
                del sys.modules[module]
    if str(folder) not in sys.path:
        _job_folders.add(folder)
        sys.path.append(str(folder))
    return named_object(name)


def ordered_stages(asked: Mapping[str, Options], folder: Path) -> dict[str, dict[str, Any]]:
    """The stages to run, with their options checked and completed.

    Each comes after those that it needs, and after those whose columns its `where` reads.
    """
    ordered = _ordered(asked, folder, {})
    read = {name: names_in_where(name, options) for name, options in asked.items()}
    columns = {name: find_stage(name, folder).columns.keys() for name in ordered}
    before = {name: [other for other in ordered if other != name and columns[other] & read[name]] for name in read}
    return {name: ordered[name] for name in _ordered(asked, folder, before)} if any(before.values()) else ordered


def names_in_where(stage: str, options: Options) -> set[str]:
    with located(f"stages: {stage}: where"):
        if not isinstance(where := options.get("where"), str | None):
            raise InputError(f"expected a condition such as 'h11 == 2', not {where!r:.80}")
        return set() if where is None else names_in(where)


def _ordered(asked: Mapping[str, Options], folder: Path, before: Mapping[str, list[str]]) -> dict[str, dict[str, Any]]:
    ordered: dict[str, dict[str, Any]] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            through = f", through {' and '.join(waiting[waiting.index(name) + 1 :])}" * (waiting[-1] != name)
            raise InputError(f"the stage {name!r} needs itself{through}" + " and a `where`" * bool(before))
        if name not in ordered:
            stage = find_stage(name, folder)
            for need in (*before.get(name, ()), *stage.needs):
                add(need, (*waiting, name))
            with located(name):
                options = _checked_options(stage, {k: v for k, v in asked.get(name, {}).items() if k != "where"})
                ordered[name] = options | dict(stage.inputs(options, folder) if stage.inputs and not before else {})

    with located("stages"):
        for name in [*(name for name in built_in_stages() if name in asked), *asked]:
            add(name, ())
    return ordered


def _checked_options(stage: Stage, options: dict[str, Any]) -> dict[str, Any]:
    if stage.options:
        return validate(stage.options, options, also=["where"]).model_dump(
            mode="json", exclude_none=True, by_alias=True
        )
    signature = inspect.signature(stage.function)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        known = [*list(signature.parameters)[1:], "where"]
        if unknown := options.keys() - known:
            raise InputError(f"unknown key {min(unknown)!r}; {suggestion(min(unknown), known)}")
    try:
        signature.bind(None, **options)
        return json.loads(json.dumps(options, allow_nan=False))  # as the study will keep them
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
