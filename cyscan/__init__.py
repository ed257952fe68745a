"""Scan Calabi-Yau manifolds and their moduli into a table of topology and Ricci-flat metrics."""

from importlib import import_module
from typing import Any

# Each name loads its module on first use, so that importing cyscan costs nothing.
_HOMES = {
    "CalabiYau": "geometry.calabi_yau",
    "CyscanError": "errors",
    "FitError": "errors",
    "InputError": "errors",
    "OutOfScope": "errors",
    "Stage": "scan.stages",
    "StoreError": "errors",
    "dask_on_ray": "scan.cluster.dask_on_ray",
    "describe": "analysis.description",
    "euler_integral": "observables.curvature",
    "export_cymetric": "sampling.cymetric",
    "fit_metric": "metrics.fit",
    "fit_metrics": "metrics.device.together",
    "fit_region": "metrics.fit",
    "free_actions": "quotients.search",
    "hym_connection": "observables.hym",
    "import_cymetric": "sampling.cymetric",
    "integrate": "observables.integrals",
    "load_classifier": "store.classifiers",
    "load_geometry": "catalogs.load",
    "load_metric": "store.metrics",
    "load_points": "store.points",
    "measure": "metrics.quality",
    "open_study": "analysis.study",
    "reference_metric": "metrics.metric",
    "ricci_measure": "observables.curvature",
    "riemann": "observables.curvature",
    "run": "analysis.study",
    "sample": "sampling.sample",
    "save_metric": "store.metrics",
    "save_points": "store.points",
    "section_metric": "metrics.sections",
    "slope_zero_class": "geometry.line_bundles",
    "slopes": "observables.volumes",
    "spectrum": "observables.laplacian",
    "train_classifier": "scan.training.classify",
    "train_metric": "scan.training.train",
    "volume": "observables.volumes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cyscan' has no attribute {name!r}")
    return getattr(import_module(f"cyscan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
