"""Move points along their gauge orbits to the D-term level set Q l = t, where Cox coordinates are regular.

Coordinate i lives in a hyperbolic disc, with the moment l_i = |x_i|^2 / (1 - bend_i |x_i|^2). A bend of zero is the
plane.
"""

from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.errors import OutOfScope
from cyscan.geometry.toric import ToricVariety
from cyscan.kernels import DOUBLES, aligned, exp, filled, kernel, lanes, maximum, part, sqrt

LOG_ZERO = -1e7  # stands for log |0|^2: far below any number, even after a gauge transformation
MAX_ITERATIONS = 200
TOLERANCE = 1e-7  # on the last step, whose square is then the error
MAX_MODULI = 64  # the time per point grows as the cube
LARGEST, LONGEST, LENGTH, EXCESS = range(4)  # the numbers that steer each point's step


class LevelSet:
    """The level set of one Kahler class. `typical` is l at the mean of the moment polytope's vertices."""

    def __init__(self, ambient: ToricVariety, t: Floats) -> None:
        if len(t) > MAX_MODULI:
            raise OutOfScope(
                f"metrics and volume checks are limited to {MAX_MODULI} Kahler moduli, and this has {len(t)}"
            )
        self.ambient, self.t = ambient, t
        if ambient.factors is not None:
            self.typical = (t / ambient.charges.sum(1)) @ ambient.charges
        else:
            duals, volumes = ambient.dual_bases
            self.duals = duals / volumes[:, None, None]
            used = np.eye(ambient.coordinates, dtype=bool)[ambient.cones].any(1)
            self.outside = np.nonzero(~used)[1].reshape(len(duals), -1)
            self.inverses = np.linalg.inv(ambient.charges.T[self.outside])
            self._corners = t @ self.inverses  # l at each torus-fixed point
            moments = np.zeros(used.shape)
            moments[~used] = self._corners.ravel()
            self.typical, self._largest = moments.mean(0), moments.max(0)

    def anchors(self, bend: Floats) -> tuple[Floats, Floats, Floats]:
        """On a fan, what the solver starts from. Per cone: log |x|^2 of the coordinates `outside` it at its fixed
        point, and what to subtract to compare its own with their typical sizes. Per coordinate: the bend, and the
        largest log |x|^2.
        """
        corners = np.log(self._corners / (1 + bend[self.outside] * self._corners))
        offsets = np.einsum("ck,cka,cab->cb", corners, self.ambient.rays[self.outside], self.duals)
        offsets += np.log(self.typical / (1 + bend * self.typical))[self.ambient.cones]
        return corners, offsets, np.stack([bend, np.log(self._largest / (1 + bend * self._largest))])

    def log_scales(self, log_squares: Floats, bend: Floats) -> Floats:
        """The gauge transformation, added to log |x|^2 (points, coordinates), that reaches the level set.

        It is NaN at points that are not in the ambient space, having too many zero coordinates. Products of projective
        spaces are not bent.
        """
        charges, log_squares = self.ambient.charges, np.maximum(log_squares, LOG_ZERO, order="C")
        if self.ambient.factors is None:
            corners, offsets, discs = self.anchors(bend)
            cones = _nearest_cones(log_squares @ self.ambient.rays, self.duals, offsets)
            given = np.take_along_axis(log_squares, self.outside[cones], axis=1)
            gaps = corners[cones] - np.where(given > LOG_ZERO, given, np.nan)
            return _solve(log_squares, self.t, charges, discs, gaps, cones, self.inverses)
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


@part
def _moment(discs: Floats, i: int, log_square: Any) -> tuple[Any, Any]:
    """l and dl / dlog |x|^2. Beyond the largest l on the level set it goes on straight, and so never meets the rim."""
    bend, beyond = discs[0, i], maximum(log_square - discs[1, i], 0)
    square = exp(log_square - beyond)
    moment = square / (1 - bend * square)
    slope = moment * (1 + bend * moment)
    return moment + slope * beyond, slope


@kernel
def _solve(
    logs: Floats, t: Floats, charges: Floats, discs: Floats, gaps: Floats, cones: Ints, inverses: Floats
) -> Floats:
    """Newton's method from the nearest fixed point. Q l - t is the gradient of a convex function of the gauge.

    A point that is done takes steps of length zero, so it does not matter which others share its register.
    """
    h, n = charges.shape
    result, vectors, numbers = np.empty((len(logs), n)), aligned((5, n, DOUBLES)), aligned((4, DOUBLES))
    given, gauge, moments, slopes, change = (
        lanes(vectors[0]),
        lanes(vectors[1]),
        lanes(vectors[2]),
        lanes(vectors[3]),
        lanes(vectors[4]),
    )
    s, system, register = lanes(aligned((h, DOUBLES))), lanes(aligned((h, h + 1, DOUBLES))), lanes(numbers)
    zero, done = register[0], np.empty(DOUBLES, np.bool_)
    for first in range(0, len(logs), DOUBLES):
        for p in range(DOUBLES):
            point, done[p] = min(first + p, len(logs) - 1), False
            for i in range(n):
                vectors[0, i, p], vectors[1, i, p] = logs[point, i], 0
            for a in range(h):
                start = 0.0
                for k in range(h):
                    start += inverses[cones[point], a, k] * gaps[point, k]
                for i in range(n):
                    vectors[1, i, p] += charges[a, i] * start
        for i in range(n):
            moments[i], slopes[i] = _moment(discs, i, given[i] + gauge[i])
        for _ in range(MAX_ITERATIONS):
            _newton_step(t, charges, moments, slopes, system, s, change)
            largest = longest = pull = fall = zero
            for i in range(n):
                square, stretch = change[i] * change[i], 1 + discs[0, i] * moments[i]
                largest, longest = maximum(largest, square * stretch * stretch), maximum(longest, square)
                fall += slopes[i] * square
            for a in range(h):
                pull += t[a] * s[a]
            register[LARGEST], register[LONGEST], register[EXCESS] = sqrt(largest), sqrt(longest), pull
            for p in range(DOUBLES):
                numbers[LENGTH, p] = 0 if done[p] else min(1, 30 / numbers[LONGEST, p])
                done[p] |= numbers[LARGEST, p] < TOLERANCE or not np.isfinite(numbers[EXCESS, p])
            # Halve the step while it ends far uphill. Rounding would spoil that test on a short one.
            halved = not done.all()
            while halved:
                halved, rise = False, 0 - pull
                for i in range(n):
                    moments[i], slopes[i] = _moment(discs, i, given[i] + gauge[i] + register[LENGTH] * change[i])
                    rise += moments[i] * change[i]
                register[EXCESS] = rise - 0.5 * fall
                for p in range(DOUBLES):
                    if not done[p] and numbers[LENGTH, p] * numbers[LARGEST, p] >= 0.2 and not numbers[EXCESS, p] < 0:
                        numbers[LENGTH, p], halved = numbers[LENGTH, p] / 2, True
            for i in range(n):
                gauge[i] += register[LENGTH] * change[i]
            if done.all():
                break
        for p in range(min(DOUBLES, len(logs) - first)):
            for i in range(n):
                result[first + p, i] = vectors[1, i, p] if done[p] else np.nan
    return result


@part
def _newton_step(t: Floats, charges: Floats, moments: Any, slopes: Any, system: Any, s: Any, change: Any) -> None:
    """The step `s` of the gauge, and the `change` that it makes to each log |x|^2."""
    (h, n), zero = charges.shape, filled(slopes[0], 0)
    for a in range(h):
        for b in range(a, h):
            system[a, b] = zero
        system[a, h] = zero + t[a]
        for i in range(n):
            if charges[a, i]:
                system[a, h] -= charges[a, i] * moments[i]
                slope = charges[a, i] * slopes[i]
                for b in range(a, h):
                    system[a, b] += slope * charges[b, i]
    _solve_positive(system, s)
    for i in range(n):
        value = zero
        for a in range(h):
            value += charges[a, i] * s[a]
        change[i] = value


@part
def _solve_positive(system: Any, solution: Any) -> None:
    """Elimination on the upper half of a positive matrix with its right-hand side; LAPACK's overhead would dominate."""
    h = len(solution)
    for a in range(h):
        for b in range(a + 1, h):
            factor = system[a, b] / system[a, a]
            for c in range(b, h + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(h - 1, -1, -1):
        solution[a] = system[a, h]
        for b in range(a + 1, h):
            solution[a] -= system[a, b] * solution[b]
        solution[a] /= system[a, a]
