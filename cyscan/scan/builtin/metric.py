"""The stage `metric`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from cyscan.catalogs.load import load_geometry
from cyscan.errors import CyscanError, FitError, InputError, OutOfScope, StoreError, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import digest
from cyscan.metrics.budget import LOSSES, FitOptions
from cyscan.scan.job import ComplexStructure, Kahler
from cyscan.scan.stages import Row, Stage, floats
from cyscan.store.faults import ScanStopped

if TYPE_CHECKING:
    from cyscan.metrics.metric import FittedMetric

MAX_NODES = 4096

_failed: dict[str, str] = {}  # shared fits, which would fail again for every row


class Start(FitOptions):
    """A fit that all rows of a geometry start from: at one class, over many, or over a one-parameter `family`."""

    kahler: Kahler = Kahler(tip=True)
    family: Any = None
    complex_structure: ComplexStructure | None = None

    @model_validator(mode="after")
    def _region(self) -> Self:
        axis = self.complex_structure
        if (self.family is None) != (axis is None) or (axis and not axis.parameter):
            raise InputError("give a geometry as family, together with a complex_structure that varies its parameter")
        if max(self.kahler.count, len(axis.parameter_values) if axis else 0) > MAX_NODES:
            raise InputError(f"at most {MAX_NODES} points can span a region; the network also serves those between")
        self.check_shared(has_start=False, is_region=True)
        return self

    def members(self, folder: Path) -> list[CalabiYau]:
        name, values = (axis.parameter, axis.parameter_values) if (axis := self.complex_structure) else (None, [])
        return [load_geometry(self.family, parameters={str(name): value}, folder=folder) for value in values]


class MetricOptions(FitOptions):
    start: Start | None = None

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if self.start or self.steps == 0:
            self.check_shared(has_start=bool(self.start))
        return self


def metric(row: Row, start: Mapping[str, Any] | None = None, members: Any = None, **options: Any) -> dict[str, Any]:
    row.metric, columns = fitted(row, options, Start.model_validate(start) if start else None)
    return columns


def fitted(row: Row, options: Mapping[str, Any], start: Start | None = None) -> tuple["FittedMetric", dict[str, Any]]:
    """The metric that the study holds for these options, fitted first if need be, and its columns."""
    from cyscan.metrics.fit import fit_metric

    with located("start"):
        shared, columns = _shared(row, start) if start else (None, {})
    found, own = stored_metric(
        row,
        (row.values["id"], row.values["points_key"], options, columns.get("metric_key")),
        lambda: fit_metric(row.manifold, row.kahler_moduli, points=row.points, seed=row.seed, start=shared, **options),
        options.get("network"),
    )
    return found, own | (
        {"start_key": columns["metric_key"], "start_cpu_seconds": columns["fit_cpu_seconds"]} if start else {}
    )


def stored_metric(
    row: Row, identity: tuple[Any, ...], fit: Callable[[], "FittedMetric"], network: str | None = None
) -> tuple["FittedMetric", dict[str, Any]]:
    from cyscan.store.metrics import load_metric, save_metric

    place = row.store.part("metrics", key := digest(*identity))
    found = row.store.cached(place, partial(load_metric, network=network), lambda draft: save_metric(fit(), draft))
    return found, {"metric_key": key, **found.report}


@contextmanager
def noting_reason(values: dict[str, Any]) -> Iterator[None]:
    """For one of a row's several fits. A fault of the store is not the fit's."""
    try:
        yield
    except (StoreError, ScanStopped):
        raise
    except CyscanError as error:
        values["reason"] = str(error)


def _shared(row: Row, start: Start) -> tuple["FittedMetric", dict[str, Any]]:
    """It depends on the geometry and on `start` alone, and so on no other row."""
    from cyscan.metrics.fit import fit_region

    members, classes = start.members(row.folder) or [row.manifold], []
    for moduli in start.kahler.classes(members[0], range(start.kahler.count), row.seed):
        with suppress(OutOfScope):  # as the corners of a mesh are
            classes += [] if isinstance(moduli, OutOfScope) else [members[0].kahler_class(moduli).tolist()]
    if not classes:
        raise OutOfScope("none of its points is in the ambient Kahler cone")
    options = start.model_dump(mode="json", exclude_none=True, include=set(FitOptions.model_fields))
    identity = [member.key for member in members], classes, row.seed, options
    if (key := digest(*identity)) not in _failed:
        try:
            return stored_metric(row, identity, lambda: fit_region(members, classes, seed=row.seed, **options))
        except FitError as error:
            _failed[key] = str(error)
    raise FitError(_failed[key])


def _family(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """So that a study notices an edit to the family's file."""
    with located("start"):
        members = Start.model_validate(options.get("start", {})).members(folder)
    return {"members": digest([member.key for member in members])} if members else {}


def fit_seconds(options: Mapping[str, Any]) -> float:
    settings = FitOptions(**{name: value for name, value in options.items() if name in FitOptions.model_fields})
    if settings.seconds or settings.classical:
        own = settings.seconds or (100 if settings.degree else 10)
    else:
        own = settings.work / settings.steps_per_second
    return 10 + own + (fit_seconds(options["start"]) if "start" in options else 0)


FIT_COLUMNS = (
    {"metric_key": str, "steps": int, "attempts": int, "degree": int, "symmetry_order": int}
    | floats("sigma sigma_err sigma_reference sigma_reference_err volume_ratio volume_ratio_err")
    | floats("min_eigenvalue damping fit_cpu_seconds class_error class_error_err")
    | floats(" ".join(f"loss_{name} loss_{name}_err" for name in LOSSES if name != "kahler_class"))
)
METRIC = Stage(
    metric,
    FIT_COLUMNS | {"start_key": str, "start_cpu_seconds": float},
    needs=("sample",),
    options=MetricOptions,
    cost=fit_seconds,
    inputs=_family,
)
STAGES = {"metric": METRIC}
