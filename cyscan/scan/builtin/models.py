"""The stage `models`: several models on one manifold, side by side."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cyscan.catalogs.documents import Model, validate
from cyscan.errors import located
from cyscan.metrics.budget import FitOptions
from cyscan.observables.options import RICCI_POINTS, Size
from cyscan.scan.builtin.metric import FIT_COLUMNS, fit_seconds, fitted, noting_reason
from cyscan.scan.stages import Row, Stage, floats


class ModelsOptions(Model):
    """Each item of `fits` holds options of the stage `metric`, on top of those in `common`."""

    fits: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=100)]
    common: dict[str, Any] = Field(default_factory=dict)
    ricci_points: Size = RICCI_POINTS

    def each(self) -> list[dict[str, Any]]:
        found = []
        for index, fit in enumerate(self.fits):
            with located(f"fits[{index}]"):
                found.append(validate(FitOptions, self.common | fit).model_dump(mode="json", exclude_none=True))
        return found

    @model_validator(mode="after")
    def _valid(self) -> Self:
        self.each()
        return self


def models(row: Row, **options: Any) -> dict[str, Any]:
    """A fit that fails is a row of the table with its `reason`, and the others go on."""
    from cyscan.observables.curvature import ricci_measure

    settings, rows = ModelsOptions(**options), []
    for index, fit in enumerate(settings.each()):
        rows.append(values := {"fit": index, "model": fit["model"]})
        with noting_reason(values):
            metric, columns = fitted(row, fit)
            values["model"] = metric.description()["model"]
            values |= columns | ricci_measure(metric, settings.ricci_points, row.seed).columns("ricci")
    return {"models": rows}


def _cost(options: Any) -> float:
    return sum(map(fit_seconds, ModelsOptions(**options).each()))


_TABLE = {"fit": int, "model": str, "reason": str, **FIT_COLUMNS, **floats("ricci ricci_err")}
STAGES = {"models": Stage(models, {}, needs=("sample",), options=ModelsOptions, cost=_cost, tables={"models": _TABLE})}
