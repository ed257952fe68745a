"""The observables as columns of a table, for the scan's stages and the command `metric`. Importing this is cheap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.catalogs.documents import Model
from cyscan.errors import OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.line_bundles import basis_slopes, check_zero_slope, checked_bundles
from cyscan.observables import options as known

if TYPE_CHECKING:
    from cyscan.metrics.metric import Metric

Columns = dict[str, Any]


@dataclass(frozen=True)
class Observable:
    """`measure(metric, seed, **options)` gives the `columns`. `cost` is a rough number of seconds, from the options."""

    measure: Callable[..., Columns]
    options: type[Model]
    columns: Mapping[str, Any]
    cost: Callable[[Mapping[str, Any]], float]


def _sigma(metric: "Metric", seed: int, points: int) -> Columns:
    from cyscan.metrics.quality import measure
    from cyscan.observables.measures import points_for

    return measure(metric, points_for(metric, points, seed)).sigma.columns("sigma")


def _volume(metric: "Metric", seed: int, points: int) -> Columns:
    from cyscan.observables.volumes import volume

    found = volume(metric, points, seed)
    return found.columns("volume_integral") | {"volume_strays": found.strays}


def _slopes(metric: "Metric", seed: int, points: int, bundles: Any = None) -> Columns:
    from cyscan.observables.volumes import slopes

    found, exact = slopes(metric, bundles, points, seed), basis_slopes(metric.manifold, metric.kahler_moduli)
    exact = exact / metric.sheets
    return {
        "slopes": [slope.value for slope in found],
        "slopes_err": [slope.error for slope in found],
        "slopes_exact": (exact if bundles is None else np.array(bundles) @ exact).tolist(),
        "slopes_strays": found[0].strays,
    }


def _ricci(metric: "Metric", seed: int, points: int) -> Columns:
    from cyscan.observables.curvature import ricci_measure

    return ricci_measure(metric, points, seed).columns("ricci")


def _euler(metric: "Metric", seed: int, points: int, evaluations: int) -> Columns:
    from cyscan.observables.curvature import euler_integral

    return euler_integral(metric, points, seed, evaluations).columns("euler_integral")


def _spectrum(metric: "Metric", seed: int, **options: Any) -> Columns:
    from cyscan.observables.laplacian import spectrum

    return spectrum(metric, seed=seed, **options).columns()


def _hym(metric: "Metric", seed: int, bundles: Any, **options: Any) -> Columns:
    from cyscan.observables.hym import hym_connection

    manifold, t = metric.manifold, metric.kahler_moduli
    solvable = slope_zero_among(manifold, t, bundles)
    found = [hym_connection(metric, k, seed=seed, **options).sigma for k in solvable]
    return {
        **max(found, key=lambda sigma: sigma.value).columns("hym_sigma"),
        "hym_bundles": [k.tolist() for k in solvable],
        "hym_sigmas": [sigma.value for sigma in found],
        "hym_sigmas_err": [sigma.error for sigma in found],
        "hym_slopes": (np.array(bundles) @ basis_slopes(manifold, t) / metric.sheets).tolist(),
        "hym_strays": found[0].strays,
    }


def slope_zero_among(manifold: CalabiYau, t: Floats, bundles: Any) -> list[Ints]:
    """Those that have a Hermitian Yang-Mills connection at t. If none has, the error gives their slopes."""
    found, refusals = [], []
    for k in checked_bundles(manifold, bundles):
        try:
            check_zero_slope(manifold, t, k)
            found.append(k)
        except OutOfScope as refusal:
            refusals.append(str(refusal))
    if not found:
        raise OutOfScope("; ".join(refusals[:3]) + "; ..." * (len(refusals) > 3))
    return found


def _with_errors(names: str, kind: Any = float) -> Columns:
    return {column: kind for name in names.split() for column in (name, f"{name}_err")}


def _per_point(seconds: float) -> Callable[[Mapping[str, Any]], float]:
    return lambda options: 1 + seconds * options["points"]


_Reals = list[float]
OBSERVABLES = {
    "sigma": Observable(_sigma, known.VolumeOptions, _with_errors("sigma"), _per_point(2e-5)),
    "volume": Observable(
        _volume, known.VolumeOptions, _with_errors("volume_integral") | {"volume_strays": int}, _per_point(2e-5)
    ),
    "slopes": Observable(
        _slopes,
        known.SlopeOptions,
        _with_errors("slopes", _Reals) | {"slopes_exact": _Reals, "slopes_strays": int},
        _per_point(2e-5),
    ),
    "ricci": Observable(_ricci, known.RicciOptions, _with_errors("ricci"), _per_point(4e-4)),
    "euler": Observable(
        _euler,
        known.EulerOptions,
        _with_errors("euler_integral"),
        lambda options: 1e-5 * options["points"] + 1e-3 * options["evaluations"],
    ),
    "spectrum": Observable(
        _spectrum,
        known.SpectrumOptions,
        _with_errors("lambda_1")
        | _with_errors("spectrum levels", _Reals)
        | {"multiplicities": list[int], "spectrum_strays": int},
        lambda options: 2 + known.SpectrumOptions(**options).size * (3e-5 + 1.5e-10 * options["basis"] ** 2),
    ),
    "hym": Observable(
        _hym,
        known.HymOptions,
        _with_errors("hym_sigma")
        | _with_errors("hym_sigmas", _Reals)
        | {"hym_bundles": list[list[int]], "hym_slopes": _Reals, "hym_strays": int},
        lambda options: len(options["bundles"]) * (5 + options["steps"] / 200),
    ),
}
