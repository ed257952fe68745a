"""The Fubini-Study metric of the nef cone's generators: section 2.5 of arXiv:2205.13408."""

from typing import Any

import numpy as np

from cyscan.arrays import Complexes
from cyscan.catalogs.load import load_geometry
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.nef import NefBundles
from cyscan.metrics.metric import Metric
from cyscan.metrics.quotient import Chart, Quotient


class SectionMetric(Metric):
    def __init__(self, quotient: Quotient) -> None:
        super().__init__(quotient)
        self.bundles = NefBundles.of(quotient.manifold.ambient)
        self.coefficients = self.bundles.decomposed(quotient.t / quotient.size)

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        chart = self.quotient.chart(z, **wanted | {"frame": True})
        return chart, self.bundles.metric(chart.x, chart.frame, self.coefficients)


def section_metric(geometry: CalabiYau | Any, kahler_moduli: Any = None) -> Metric:
    """sum_a t_a d dbar log sum |s|^2, over the monomial sections s of each generator a of the ambient nef cone."""
    manifold = load_geometry(geometry)
    return SectionMetric(Quotient(manifold, manifold.kahler_class(kahler_moduli)))
