"""Affine charts of X and the transition matrices between them: sections 2.3 and 2.4 of arXiv:2205.13408.

A patch of the ambient space sets the Cox coordinates outside one cone to 1. A chart of X in it solves the equations for
some of the others, and keeps the remaining n, in their order, as its coordinates.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.geometry.newton import Variety
from cyscan.metrics.quotient import Quotient


@dataclass(frozen=True, eq=False)
class Patches:
    """Points, each in a chart. All arrays have the same leading axes."""

    y: Complexes  # (..., coordinates)
    tangents: Complexes  # (..., n, coordinates): dy by each of the chart's coordinates
    fixed: Any  # (..., coordinates): which are 1
    solved: Any  # which the equations determine

    def components(self, dy: Complexes) -> Complexes:
        """Tangent vectors (..., k, coordinates) of the same patch, in the chart's coordinates."""
        return dy @ _units(~(self.fixed | self.solved)).mT


class Atlas:
    """Its coordinates are y = z * `scale`, up to gauge. A typical point has each of size 1."""

    def __init__(self, quotient: Quotient) -> None:
        self.quotient, self.ambient = quotient, quotient.manifold.ambient
        self._typical = quotient.equations.units
        self.scale = np.exp(quotient.shift) / self._typical
        self.variety = Variety(replace(quotient.equations, units=np.ones_like(self._typical)))

    def patches(self, z: Complexes) -> Patches:
        """Each point in its own chart: the largest coordinates are 1, and those of steepest slope are solved for."""
        y = self.quotient.on_level_set(z)[0] / self._typical
        return self._charted(y, self._patch(np.log(np.abs(y))))

    def neighbours(self, own: Patches, rng: np.random.Generator, any_chart: bool) -> Patches:
        """The same points in other patches, drawn with a preference for those that they lie well inside.

        With `any_chart`, the coordinates to solve for are drawn too.
        """
        y = self.quotient.on_level_set(own.y / self.scale)[0] / self._typical
        scores = 2 * np.log(np.abs(y)) + rng.gumbel(size=y.shape)
        scores[range(len(y)), (rng.random(y.shape) + own.fixed).argmax(1)] -= 1e4
        return self._charted(y, self._patch(scores), rng if any_chart else None)

    def transition(self, one: Patches, two: Patches) -> Complexes:
        """T[a, b] = du_b / dv_a, for coordinates u of `one` and v of `two` at the same points: g_v = T g_u T^H."""
        return one.components(self._carried(two.y, two.tangents, one.y, self._exponents(one.fixed)))

    def around(self, centres: Patches, steps: Complexes) -> Patches:
        """The points (points, steps) at these short steps in each chart's coordinates."""
        y, tangents = self.variety.graph(centres.y, centres.tangents, _units(centres.solved), steps)
        return Patches(
            y, tangents, *(np.broadcast_to(mask[:, None], y.shape) for mask in (centres.fixed, centres.solved))
        )

    def entered(self, z: Complexes, vectors: Complexes) -> tuple[Patches, Complexes]:
        """Clusters of close points (points, cluster) in the chart of each one's first, and the vectors there."""
        x, log_scales = (a.reshape(z.shape) for a in self.quotient.on_level_set(z.reshape(-1, z.shape[2])))
        given, centres = np.asarray(x / self._typical, complex), self.patches(z[:, 0])
        exponents = self._exponents(centres.fixed)
        y = centres.y[:, None] * np.exp(np.log(given / given[:, :1]) @ exponents.mT)
        fixed, solved = (np.broadcast_to(mask[:, None], y.shape) for mask in (centres.fixed, centres.solved))
        patches = Patches(y, self.variety.tangents(y, _units(~(fixed | solved)), _units(solved)), fixed, solved)
        dy = vectors * (np.exp(log_scales) / self._typical)[:, :, None]
        return patches, patches.components(self._carried(given, dy, y, exponents[:, None]))

    def _patch(self, scores: Floats) -> Any:
        """The coordinates outside the cone for which their scores add up to most."""
        if self.ambient.factors is None:
            outside: Any = ~np.eye(self.ambient.coordinates, dtype=bool)[self.ambient.cones].any(1)
            return outside[(scores @ outside.T).argmax(1)]
        best = np.where(self.ambient.charges > 0, scores[:, None], -np.inf).argmax(2)
        return np.eye(self.ambient.coordinates, dtype=bool)[best].any(1)

    def _dual(self, fixed: Any) -> Floats:
        """(points, coordinates, dimension): log y in the patch, from the logarithms of the torus's coordinates."""
        cone = _units(~fixed)
        return cone.mT @ np.linalg.inv(cone @ self.ambient.rays).mT

    def _exponents(self, fixed: Any) -> Floats:
        """(points, coordinates, coordinates): the patch's coordinates as monomials in the homogeneous ones."""
        return np.where(fixed[:, None], self._dual(fixed) @ self.ambient.rays.T, np.eye(fixed.shape[1]))

    @staticmethod
    def _carried(y: Complexes, dy: Complexes, target: Complexes, exponents: Floats) -> Complexes:
        return (dy / y[..., None, :]) @ exponents.mT * target[..., None, :]

    def _charted(self, y: Complexes, fixed: Any, rng: np.random.Generator | None = None) -> Patches:
        # An orbifold patch covers each point several times; the torus's own phases pick one whatever the gauge.
        logs = np.log(y) @ self.ambient.rays
        y = np.exp(np.einsum("pia,pa->pi", self._dual(fixed), logs.real + 1j * np.angle(np.exp(1j * logs.imag))))
        gradients, solved, rows = self.variety(y)[1] * ~fixed[:, None], np.zeros_like(fixed), np.arange(len(y))
        for j in range(gradients.shape[1]):  # elimination, with the largest pivot in each equation
            sizes = np.abs(gradients[:, j]) * ~solved
            pivots = (sizes if rng is None else sizes / np.sqrt(rng.exponential(size=y.shape))).argmax(1)
            solved[rows, pivots] = True
            column = gradients[rows, :, pivots]
            gradients = gradients - (column / column[:, j, None])[:, :, None] * gradients[:, j, None]
        return Patches(y, self.variety.tangents(y, _units(~(fixed | solved)), _units(solved)), fixed, solved)


def _units(mask: Any) -> Any:
    """The unit vectors (..., chosen, coordinates) of the coordinates in a mask."""
    return np.eye(mask.shape[-1])[np.nonzero(mask)[-1].reshape(*mask.shape[:-1], -1)]
