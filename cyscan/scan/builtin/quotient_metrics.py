"""The stage `quotient_metrics`: a Ricci-flat metric on each smooth free quotient that the stage `quotients` found."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from cyscan.catalogs.documents import Integer
from cyscan.errors import OutOfScope
from cyscan.metrics.budget import FitOptions
from cyscan.observables.columns import OBSERVABLES
from cyscan.observables.options import Size, SpectrumOptions
from cyscan.sampling.options import DEFAULT_POINTS
from cyscan.scan.builtin.metric import FIT_COLUMNS, fit_seconds, noting_reason, stored_metric
from cyscan.scan.stages import Row, Stage, floats


class QuotientMetricOptions(FitOptions):
    points: Size = DEFAULT_POINTS
    limit: Annotated[Integer, Field(ge=1, le=10_000)] = 16  # fits per row, which bounds the stage's time
    spectrum: SpectrumOptions | None = None


def quotient_metrics(row: Row, limit: int, spectrum: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Any]:
    """A quotient that does not preserve given equations, fails its fit or is past the limit has a `reason`."""
    rows: list[dict[str, Any]] = []
    for found in (found for found in row.tables.get("quotients", ()) if found["smooth"]):
        rows.append(values := {name: found[name] for name in _COPIED})
        with noting_reason(values):
            if len(rows) > limit:
                raise OutOfScope(f"past the stage's limit of {limit} quotients")
            metric, columns = _fitted(row, found["action"], options)
            values |= columns | {"invariant_moduli": metric.kahler_moduli.tolist()}
            values |= {"volume": metric.volume} | OBSERVABLES["volume"].measure(metric, row.seed, options["points"])
            if spectrum is not None:
                values |= OBSERVABLES["spectrum"].measure(metric, row.seed, **spectrum)
    return {"quotient_metrics": rows}


def _fitted(row: Row, written: str, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    from cyscan.metrics.descent import invariant_class
    from cyscan.metrics.fit import fit_metric
    from cyscan.quotients.action_files import action_from_json

    action = action_from_json(json.loads(written))
    t = invariant_class(row.manifold, row.kahler_moduli, action.element_matrices()[0])
    return stored_metric(
        row,
        (row.manifold.key, t, action.to_json(), row.seed, options),
        lambda: fit_metric(row.manifold, t, action=action, seed=row.seed, **options),
        options.get("network"),
    )


def _cost(options: Mapping[str, Any]) -> float:
    spectrum = OBSERVABLES["spectrum"].cost(options["spectrum"]) if "spectrum" in options else 0
    return options["limit"] * (fit_seconds(options) + spectrum)


_COPIED = {"group": str, "h11": int, "h21": int, "euler": int, "action": str}
_TABLE = _COPIED | {"reason": str, "invariant_moduli": list[float]} | floats("volume") | FIT_COLUMNS
STAGES = {
    "quotient_metrics": Stage(
        quotient_metrics,
        {},
        needs=("quotients",),
        options=QuotientMetricOptions,
        cost=_cost,
        tables={"quotient_metrics": {**_TABLE, **OBSERVABLES["volume"].columns, **OBSERVABLES["spectrum"].columns}},
    )
}
