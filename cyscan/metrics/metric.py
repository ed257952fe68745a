"""A Kahler metric on X, which takes points and tangent vectors, and knows no charts."""

from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.quotient import Chart, Quotient

BLOCK = 1024  # points at a time
TOLERANCE = 1e-4  # how far a point may be from X, and a vector from tangent; single precision passes


class Metric:
    """This class is the quotient metric itself. Others give their matrix in its unitary frame, by overriding `local`."""

    def __init__(self, quotient: Quotient) -> None:
        self.quotient = quotient
        self.report: dict[str, Any] = {}  # of a fitted metric: sigma and the other columns

    @property
    def manifold(self) -> CalabiYau:
        return self.quotient.manifold

    @property
    def kahler_moduli(self) -> Floats:
        return self.quotient.t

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
        z, vectors = map(_complex_array, (z, vectors))
        count = self.manifold.ambient.coordinates
        if z.ndim != 2 or z.shape[1] != count or vectors.ndim != 3 or vectors.shape[::2] != z.shape:
            raise InputError(
                f"z and vectors must have the shapes (points, {count}) and (points, k, {count}), "
                f"not {z.shape} and {vectors.shape}"
            )
        g = np.empty((len(z), vectors.shape[1], vectors.shape[1]), complex)
        for start in range(0, len(z), BLOCK):
            block = slice(start, start + BLOCK)
            chart, matrix = self.local(z[block], frame=True)
            components = self._components(chart, z[block], vectors[block])
            g[block] = self.quotient.size * components @ matrix @ components.conj().mT
        if tensor is None:
            return g
        import torch

        return torch.from_numpy(g).to(tensor.device, torch.promote_types(tensor.dtype, torch.complex64))

    def tangents(self, z: Any) -> Complexes:
        """A basis (points, n, coordinates) of the holomorphic tangent space at each point."""
        chart = self.quotient.chart(_complex_array(z), frame=True)
        return chart.frame * np.exp(-chart.log_scales)[:, None]

    def _components(self, chart: Chart, z: Complexes, vectors: Complexes) -> Complexes:
        """The vectors in the chart's frame, after checking the points and the vectors."""
        x, vectors = chart.x, vectors * np.exp(chart.log_scales)[:, None]
        lengths = np.linalg.norm(vectors, axis=2)
        for index, (exponents, coefficients) in enumerate(self.quotient.equations):
            terms = np.exp(np.log(x) @ exponents.T) * coefficients
            gradient = terms @ exponents / x
            slope = np.linalg.norm(gradient, axis=1)
            if (off := np.abs(terms.sum(1)) > TOLERANCE * slope).any():
                raise InputError(f"{z[off.argmax()].tolist()} is not on the manifold: equation {index} is not zero")
            if (off := np.abs(np.einsum("pki,pi->pk", vectors, gradient)) > TOLERANCE * slope[:, None] * lengths).any():
                raise InputError(f"a vector at {z[off.any(1).argmax()].tolist()} is not tangent to equation {index}")
        if not (smooth := np.isfinite(chart.log_eta)).all():
            raise InputError(f"the manifold is singular at {z[smooth.argmin()].tolist()}")
        return vectors / np.square(1 - self.quotient.bend * np.abs(x) ** 2)[:, None] @ chart.frame.conj().mT


def reference_metric(geometry: CalabiYau | Any, kahler_moduli: Any = None) -> Metric:
    """The plain quotient metric of a class: on projective spaces, that of Fubini and Study."""
    manifold = load_geometry(geometry)
    return Metric(Quotient(manifold, manifold.kahler_class(kahler_moduli)))


def _complex_array(values: Any) -> Complexes:
    array = np.asarray(values.numpy(force=True) if hasattr(values, "detach") else values, complex)
    if not np.isfinite(array).all():
        raise InputError("the points and the vectors must be finite")
    return array
