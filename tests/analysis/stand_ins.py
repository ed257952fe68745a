"""Stages that give what fits would, at no cost."""

import numpy as np

from cyscan import OutOfScope, Stage
from cyscan.identity import digest
from cyscan.store.arrays import Group, write_group

HOSTILE = """<script>alert(1)</script> it's "a" $\\frac{ {{ 7 * 7 }} ' or '1' = '1"""


def _fitted(row, sigma, *labels):
    key, curve = digest(row.values["id"], labels), np.array([[10, 1], [20, 0.5], [30, sigma]])
    folder = row.store.part("metrics", key)
    row.store.cached(folder, lambda at: Group(at, "metric"), lambda at: write_group(at, "metric", {}, {"curve": curve}))
    return {"metric_key": key, "sigma": sigma, "sigma_err": sigma / 100}


def _fit(row):
    if (index := row.values["kahler_index"]) == 3:
        raise OutOfScope(f"{HOSTILE} at {row.kahler_moduli.tolist()}")
    sigma = 0.01 * row.values["h11"] + 0.001 * index
    covers = [
        {"group": "Z3", "h11": 1, "invariant_moduli": [7, 7]} | _fitted(row, 2 * sigma, "Z3"),
        {"group": "Z9"},
    ] * (index == 0)
    return _fitted(row, sigma) | {"volume_ratio": 1.0, "volume_ratio_err": 0.01, "covers": covers}


def _later(row):
    if row.values["kahler_index"] == 2:
        raise ValueError(HOSTILE)
    return {"count": row.values["volume"] * row.values["sigma"]}


_FIT = {"metric_key": str, "sigma": float, "sigma_err": float}
fit = Stage(
    _fit,
    _FIT | {"volume_ratio": float, "volume_ratio_err": float},
    needs=("topology",),
    cost=3,
    tables={"covers": {"group": str, "h11": int, "invariant_moduli": list[float]} | _FIT},
)
later = Stage(_later, {"count": float}, needs=("stand_ins:fit",), cost=0)
