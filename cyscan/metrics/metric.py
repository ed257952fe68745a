"""A Kahler metric on X, which takes points and tangent vectors, and knows no charts."""

from functools import cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.newton import Variety
from cyscan.metrics.quotient import Chart, Quotient

BLOCK = 1024  # points at a time
TOLERANCE = 1e-4  # how far a point may be from X, and a vector from tangent; single precision passes


class Metric:
    """This one is the quotient metric. Others give their matrix in its unitary frame, by overriding `local`."""

    def __init__(self, quotient: Quotient) -> None:
        self.quotient = quotient
        self.report: dict[str, Any] = {}  # of a fitted metric: sigma and the other columns
        self.deck: Complexes | None = None  # of a metric on X/G: the matrices of all elements of G

    @property
    def manifold(self) -> CalabiYau:
        return self.quotient.manifold

    @property
    def kahler_moduli(self) -> Floats:
        return self.quotient.t

    @property
    def sheets(self) -> int:
        """The order of G, for a metric on X/G. Its points are those of X, but its observables are those of X/G."""
        return 1 if self.deck is None else len(self.deck)

    @property
    def volume(self) -> float:
        """The exact one."""
        return self.manifold.volume(self.kahler_moduli) / self.sheets

    def __repr__(self) -> str:
        quality = f", sigma {self.report['sigma']:.2g}" if self.report else ""
        return f"<{type(self).__name__} on {self.manifold} at t = {self.kahler_moduli.tolist()}{quality}>"

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        """The chart at up to BLOCK points, and the metric (points, n, n) relative to the quotient metric."""
        n = self.manifold.dimension
        return self.quotient.chart(z, **wanted), np.broadcast_to(np.eye(n, dtype=complex), (len(z), n, n))

    def __call__(self, z: Any, vectors: Any) -> Any:
        """g[p, a, b] = g(v_a, conj v_b), with J = (i / 2 pi) g dz dzbar. NumPy or torch in, the same out.

        `z` (points, coordinates) is on X, in any scaling. `vectors` (points, k, coordinates) are tangent to X there.
        """
        tensor = next((array for array in (z, vectors) if hasattr(array, "detach")), None)
        g = self.quotient.size * self.pulled_back(*self.checked(z, vectors))
        if tensor is None:
            return g
        import torch

        return torch.from_numpy(g).to(tensor.device, torch.promote_types(tensor.dtype, torch.complex64))

    def pulled_back(self, z: Complexes, vectors: Complexes) -> Complexes:
        """What a call gives, but at unit volume and with no checks."""
        g = np.empty((len(z), vectors.shape[1], vectors.shape[1]), complex)
        for block in blocks(len(z)):
            chart, matrix = self.local(z[block], frame=True)
            components = self.components(chart, vectors[block])
            g[block] = components @ matrix @ components.conj().mT
        return g

    def around(self, z: Complexes, vectors: Complexes) -> Complexes:
        """The same on clusters of close points (points, cluster, coordinates), as a smooth function within each."""
        g = self.pulled_back(z.reshape(-1, z.shape[2]), vectors.reshape(-1, *vectors.shape[2:]))
        return g.reshape(*z.shape[:2], *g.shape[1:])

    def local_from_around(self, z: Complexes, **wanted: bool) -> tuple[Chart, Complexes]:
        """`local`, for a metric that overrides `around`."""
        chart = self.quotient.chart(z, **wanted | {"frame": True})
        return chart, self.around(z[:, None], (chart.frame * np.exp(-chart.log_scales)[:, None])[:, None])[:, 0]

    def tangents(self, z: Any) -> Complexes:
        """A basis (points, n, coordinates) of the holomorphic tangent space at each point."""
        chart = self.quotient.chart(_complex_array(z), frame=True)
        return chart.frame * np.exp(-chart.log_scales)[:, None]

    def components(self, chart: Chart, vectors: Complexes) -> Complexes:
        """Tangent vectors (points, k, coordinates) in the chart's frame."""
        scales = np.exp(chart.log_scales) / np.square(1 - self.quotient.bend * np.abs(chart.x) ** 2)
        return vectors @ (chart.frame.conj() * scales[:, None]).mT

    def checked(self, z: Any, vectors: Any = None) -> tuple[Complexes, Complexes]:
        """Both as arrays, if the points are smooth points of X and the vectors are tangent there."""
        z, count = _complex_array(z), self.manifold.ambient.coordinates
        vectors = np.zeros((*z.shape[:1], 0, count), complex) if vectors is None else _complex_array(vectors)
        if z.ndim != 2 or z.shape[1] != count or vectors.ndim != 3 or vectors.shape[::2] != z.shape:
            raise InputError(
                f"z and vectors must have the shapes (points, {count}) and (points, k, {count}), "
                f"not {z.shape} and {vectors.shape}"
            )
        for block in blocks(len(z)):
            self._check(z[block], vectors[block])
        return z, vectors

    @cached_property
    def variety(self) -> Variety:
        """In the coordinates x of the charts."""
        return Variety(self.quotient.equations)

    def _check(self, z: Complexes, vectors: Complexes) -> None:
        chart = self.quotient.chart(z)
        (values, gradients), vectors = self.variety(chart.x), vectors * np.exp(chart.log_scales)[:, None]
        allowed = TOLERANCE * np.linalg.norm(gradients, axis=2)
        for point, index in np.argwhere(np.abs(values) > allowed)[:1]:
            raise InputError(f"{z[point].tolist()} is not on the manifold: equation {index} is not zero")
        lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
        for point, _, index in np.argwhere(np.abs(vectors @ gradients.mT) > allowed[:, None] * lengths)[:1]:
            raise InputError(f"a vector at {z[point].tolist()} is not tangent to equation {index}")
        if not (smooth := np.isfinite(chart.log_eta)).all():
            raise InputError(f"the manifold is singular at {z[smooth.argmin()].tolist()}")


class FittedMetric(Metric):
    """One that can be stored."""

    def __init__(self, quotient: Quotient) -> None:
        super().__init__(quotient)
        self.curve = np.zeros((0, 2))  # steps, and the running mean of |eta - 1| on the training points

    def description(self) -> dict[str, Any]:
        """JSON values that say what kind of metric it is."""
        return {"model": "phi"}

    def arrays(self) -> dict[str, Any]:
        """What builds it again, given the manifold, the class and the description."""
        return {"shift": self.quotient.shift, "bend": self.quotient.bend}


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def reference_metric(geometry: CalabiYau | Any, kahler_moduli: Any = None) -> Metric:
    """The plain quotient metric of a class: on projective spaces, that of Fubini and Study."""
    manifold = load_geometry(geometry)
    return Metric(Quotient(manifold, manifold.kahler_class(kahler_moduli)))


def _complex_array(values: Any) -> Complexes:
    array = np.asarray(values.numpy(force=True) if hasattr(values, "detach") else values, complex)
    if not np.isfinite(array).all():
        raise InputError("the points and the vectors must be finite")
    return array
