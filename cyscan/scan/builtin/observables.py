"""A stage for each observable."""

from functools import partial
from typing import Any

from cyscan.observables.columns import OBSERVABLES, Observable
from cyscan.scan.stages import Row, Stage


def observe(observable: Observable, row: Row, /, **options: Any) -> dict[str, Any]:
    return observable.measure(row.metric, row.seed, **options)


STAGES = {
    name: Stage(partial(observe, one), one.columns, needs=("metric",), options=one.options, cost=one.cost)
    for name, one in OBSERVABLES.items()
}
