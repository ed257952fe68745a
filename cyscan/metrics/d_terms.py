"""Move points along their gauge orbits to the D-term level set Q |x|^2 = t, where Cox coordinates are regular."""

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.geometry.toric import ToricVariety
from cyscan.kernels import kernel

LOG_ZERO = -1e7  # stands for log |0|^2: far below any number, even after a gauge transformation
MAX_ITERATIONS = 200


class LevelSet:
    """The level set of one Kahler class. `typical` is |x|^2 at the mean of the moment polytope's vertices."""

    def __init__(self, ambient: ToricVariety, t: Floats) -> None:
        self.ambient, self.t = ambient, t
        if ambient.factors is not None:
            self.typical = (t / ambient.charges.sum(1)) @ ambient.charges
        else:
            duals, volumes = ambient.dual_bases
            self._duals = duals / volumes[:, None, None]
            self._outside = np.array([np.setdiff1d(range(ambient.coordinates), cone) for cone in ambient.cones])
            self._inverses = np.linalg.inv(ambient.charges.T[self._outside])
            self._corners = np.log(t @ self._inverses)  # log |x|^2 at each torus-fixed point
            self._offsets = np.einsum("ck,cka,cab->cb", self._corners, ambient.rays[self._outside], self._duals)
            self.typical = np.bincount(self._outside.ravel(), np.exp(self._corners).ravel()) / len(duals)

    def log_scales(self, log_squares: Floats) -> Floats:
        """The gauge transformation, added to log |x|^2 (points, coordinates), that reaches the level set.

        It is NaN at points that are not in the ambient space, having too many zero coordinates.
        """
        charges, log_squares = self.ambient.charges, np.maximum(log_squares, LOG_ZERO)
        if self.ambient.factors is None:
            cones = _nearest_cones(log_squares @ self.ambient.rays, self._duals, self._offsets)
            given = np.take_along_axis(log_squares, self._outside[cones], axis=1)
            gaps = self._corners[cones] - np.where(given > LOG_ZERO, given, np.nan)
            return _solve(log_squares, self.t, charges, gaps, cones, self._inverses)
        factor, starts = charges.argmax(0), charges.argmax(1)
        largest = np.maximum.reduceat(log_squares, starts, axis=1)
        norms = largest + np.log(np.add.reduceat(np.exp(log_squares - largest[:, factor]), starts, axis=1))
        return np.where(largest > LOG_ZERO, np.log(self.t) - norms, np.nan)[:, factor]


@kernel
def _nearest_cones(u: Floats, duals: Floats, offsets: Floats) -> Ints:
    """The cone whose own coordinates are smallest once the others are scaled to their sizes at its fixed point."""
    best, sizes = np.zeros(len(u), np.int64), np.full(len(u), np.inf)
    for p in range(len(u)):
        for cone in range(len(duals)):
            size = -np.inf
            for k in range(u.shape[1]):
                log_square = -offsets[cone, k]
                for a in range(u.shape[1]):
                    log_square += u[p, a] * duals[cone, a, k]
                size = max(size, log_square)
                if size >= sizes[p]:
                    break
            if size < sizes[p]:
                best[p], sizes[p] = cone, size
    return best


@kernel
def _solve(logs: Floats, t: Floats, charges: Floats, gaps: Floats, cones: Ints, inverses: Floats) -> Floats:
    """Newton's method on the convex function sum_i |x_i|^2 exp(Q^T s)_i - t . s, from the nearest fixed point."""
    h, n = charges.shape
    result = np.zeros((len(logs), n))
    s, squares, change, system = np.empty(h), np.empty(n), np.empty(n), np.empty((h, h + 1))
    for p in range(len(logs)):
        for a in range(h):
            start = 0.0
            for k in range(h):
                start += inverses[cones[p], a, k] * gaps[p, k]
            for i in range(n):
                result[p, i] += charges[a, i] * start
        value, converged = 0.0, False
        for i in range(n):
            squares[i] = np.exp(logs[p, i] + result[p, i])
            value += squares[i]
        for _ in range(MAX_ITERATIONS):
            system.fill(0)
            for a in range(h):
                system[a, h] = t[a]
                for i in range(n):
                    if charges[a, i]:
                        system[a, h] -= charges[a, i] * squares[i]
                        for b in range(h):
                            system[a, b] += charges[a, i] * squares[i] * charges[b, i]
            _solve_positive(system, s)
            largest = pull = 0.0
            for i in range(n):
                change[i] = 0
                for a in range(h):
                    change[i] += charges[a, i] * s[a]
                largest = max(largest, abs(change[i]))
            for a in range(h):
                pull += t[a] * s[a]
            if not np.isfinite(pull):
                break
            length, before = min(1, 30 / largest), value
            while True:  # halve the step until the function falls; a short one needs no test, which rounding would spoil
                value = 0.0
                for i in range(n):
                    squares[i] = np.exp(logs[p, i] + result[p, i] + length * change[i])
                    value += squares[i]
                if length * largest < 0.5 or value - length * pull < before:
                    break
                length /= 2
            for i in range(n):
                result[p, i] += length * change[i]
            if largest < 1e-7:
                converged = True
                break
        if not converged:
            result[p] = np.nan
    return result


@kernel
def _solve_positive(system: Floats, solution: Floats) -> None:
    """Gaussian elimination on a positive matrix with its right-hand side; a LAPACK call would cost more than the work."""
    h = len(solution)
    for a in range(h):
        for b in range(a + 1, h):
            factor = system[b, a] / system[a, a]
            for c in range(a + 1, h + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(h - 1, -1, -1):
        solution[a] = system[a, h]
        for b in range(a + 1, h):
            solution[a] -= system[a, b] * solution[b]
        solution[a] /= system[a, a]
