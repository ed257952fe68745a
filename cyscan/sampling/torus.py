"""Sampling a hypersurface on the ambient torus, where it is a Laurent polynomial f(z) and Omega = Res dlog z / f.

A draw takes each variable in turn: it picks the others from a Student density in log |z|, with uniform phases, and
solves for that one. A point's weight is |Omega|^2 over the sum of the densities of all the ways to reach it (the
balance heuristic), which stays bounded where any one projection is ramified.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import CyscanError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.kernels import kernel
from cyscan.sampling.roots import slice_roots

DRAWS = 1024  # per batch
PILOT_DRAWS = 512
PILOT_ROUNDS = 30
DEGREES_OF_FREEDOM = 6
SPARED = 0.15  # a point of relative weight w is kept with a chance of at least this times the cube root of w


@dataclass(frozen=True, eq=False)
class TorusSampler:
    characters: Ints  # (monomials, variables)
    coefficients: Complexes
    lift: Floats  # (coordinates, variables): log |x| = lift @ log |z|
    turns: Ints  # arg x = turns @ arg z / order
    order: int
    centre: Floats  # of log |z|
    spread: Floats  # the Student density's scale matrix
    level: float = 0.0  # the weight that points are thinned to

    @classmethod
    def fitted_to(cls, manifold: CalabiYau) -> Self:
        """Fit the density to |Omega|^2 by pilot runs, which depend on the equation alone."""
        (polynomial,) = manifold.polynomials
        characters, _ = manifold.ambient.characters(polynomial.exponents - 1)
        basis = _narrow_basis(characters)
        characters = characters @ basis
        lift = np.linalg.pinv(manifold.ambient.rays.T) @ basis
        turns, order = _phase_lift(manifold.ambient.rays, basis)
        level_terms = np.linalg.lstsq(
            np.c_[characters, np.ones(len(characters))], -np.log(np.abs(polynomial.coefficients))
        )
        spread = np.linalg.inv(np.cov(characters.T))
        sampler = cls(characters, polynomial.coefficients, lift, turns, order, level_terms[0][:-1], spread)
        rng, settled = stream("pilot", manifold.complex_key), 0
        for _ in range(PILOT_ROUNDS):
            logs, _, weight = sampler._roots(rng, PILOT_DRAWS)
            if not 0 < weight.sum() < np.inf:
                break
            logs, share = logs.reshape(-1, len(basis))[weight.ravel() > 0], weight[weight > 0] / weight.sum()
            shift = share @ logs
            spread = 0.9 * np.einsum("p,pa,pb->ab", share, logs - shift, logs - shift) + 0.1 * sampler.spread
            change = np.linalg.solve(sampler.spread, np.c_[spread, shift])
            if shift @ change[:, -1] < 0.1 and np.abs(np.log(np.linalg.eigvals(change[:, :-1]))).max() < 0.5:
                settled += 1
            level = float(weight.sum() * share @ share)
            sampler = replace(sampler, centre=sampler.centre + shift, spread=spread, level=level)
            if settled == 3:
                return sampler
        raise CyscanError("the sampler found no density that fits |Omega|^2: the hypersurface may be singular")

    def batch(self, rng: np.random.Generator) -> tuple[Complexes, Floats, Ints, int]:
        """Cox coordinates, weights and draw numbers of the points kept from one batch, and its number of draws.

        Light points are thinned at random and the survivors made heavier, since a point costs far more to use than to
        draw. The lightest are spared more often than their weight asks: a metric can have volume where Omega has
        little.
        """
        logs, z, weight = self._roots(rng, DRAWS)
        kept = _thinned(weight, self.level, rng)
        sizes = np.exp((logs.reshape(weight.size, -1)[kept] + self.centre) @ self.lift.T)
        x = _lifted(z.reshape(weight.size, -1), kept, sizes, self.turns, self.order)
        return x, weight.ravel()[kept], kept // weight.shape[1], DRAWS

    def centred(self) -> tuple[Complexes, Floats, Floats]:
        """The coefficients in z over its centre, the inverse of `spread`, and for each variable the height of the
        density of the others: Student's in their moduli, times the uniform one of their phases.
        """
        others, nu, precision = len(self.centre) - 1, DEGREES_OF_FREEDOM, np.linalg.inv(self.spread)
        heights = np.sqrt(np.linalg.det(precision) / np.diag(precision)) / (2 * np.pi * math.sqrt(nu * np.pi)) ** others
        heights *= math.gamma((nu + others) / 2) / math.gamma(nu / 2)
        return np.exp(np.log(self.coefficients) + self.characters @ self.centre), precision, heights

    def _roots(self, rng: np.random.Generator, draws: int) -> tuple[Floats, Complexes, Floats]:
        """log |z| and z, both relative to the centre, as (draws, roots, variables), and each root's weight."""
        variables, nu, (coefficients, precision, heights) = len(self.centre), DEGREES_OF_FREEDOM, self.centred()
        ends = np.r_[0, np.cumsum(np.ptp(self.characters, axis=0))]
        logs, weight = np.empty((draws, ends[-1], variables)), np.empty((draws, ends[-1]))
        z = np.empty(logs.shape, complex)
        for axis, first in enumerate(ends[:-1]):
            given = np.linalg.cholesky(self.spread) @ rng.normal(size=(variables, draws))
            given *= np.sqrt(nu / rng.chisquare(nu, draws))
            with np.errstate(over="ignore"):
                point = _with_random_phases(np.exp(given), rng)
            roots, slopes = slice_roots(self.characters, coefficients, axis, point)
            _weigh(axis, given, point, roots, slopes, precision, heights, first, logs, z, weight)
        return logs, z, weight


@kernel
def _weigh(
    axis: int,
    given: Floats,
    point: Complexes,
    roots: Complexes,
    slopes: Floats,
    precision: Floats,
    heights: Floats,
    first: int,
    logs: Floats,
    z: Complexes,
    weight: Floats,
) -> None:
    """Fill in `logs`, `z` and `weight` for the roots along one axis, from column `first` on."""
    variables, nu = len(precision), DEGREES_OF_FREEDOM
    pull, variances = np.empty(variables), 1 / np.diag(precision)
    for draw in range(given.shape[1]):
        for j in range(len(roots)):
            column, root = first + j, roots[j, draw]
            for a in range(variables):
                logs[draw, column, a], z[draw, column, a] = given[a, draw], point[a, draw]
            logs[draw, column, axis], z[draw, column, axis] = 0.5 * np.log(root.real**2 + root.imag**2), root
            distance = density = 0.0
            for a in range(variables):
                pull[a] = 0
                for b in range(variables):
                    pull[a] += precision[a, b] * logs[draw, column, b]
                distance += pull[a] * logs[draw, column, a]
            for a in range(variables):
                base = 1 / np.sqrt(1 + (distance - pull[a] ** 2 * variances[a]) * (1 / nu))
                power = base**DEGREES_OF_FREEDOM
                for _ in range(variables - 1):
                    power *= base
                density += heights[a] * power * slopes[a, j, draw]
            # Terms overflow only where |Omega|^2, which goes as their inverse square, is nothing.
            weight[draw, column] = 1 / density if density > 0 else 0


@kernel
def _with_random_phases(moduli: Floats, rng: np.random.Generator) -> Complexes:
    """The square of a uniform point of a half disc has a uniform phase, and costs less than a sine and a cosine."""
    points = np.empty(moduli.shape, np.complex128)
    for index in np.ndindex(*moduli.shape):
        a = b = 1.0
        while not 0 < a * a + b * b < 1:
            a, b = 2 * rng.random() - 1, rng.random()
        points[index] = complex(a * a - b * b, 2 * a * b) * (moduli[index] / (a * a + b * b))
    return points


@kernel
def _thinned(weight: Floats, level: float, rng: np.random.Generator) -> Ints:
    """The flat places of the survivors, whose weights are raised in place."""
    flat, kept, count = weight.reshape(-1), np.empty(weight.size, np.int64), 0
    for place in range(len(flat)):
        ratio, luck = flat[place] / level, rng.random()
        if luck < ratio or luck**3 < SPARED**3 * ratio:
            flat[place] /= min(1, ratio) if ratio**2 > SPARED**3 else SPARED * np.cbrt(ratio)
            kept[count], count = place, count + 1
    return kept[:count]


@kernel
def _lifted(z: Complexes, kept: Ints, sizes: Floats, turns: Ints, order: int) -> Complexes:
    x = sizes.astype(np.complex128)
    for p in range(len(kept)):
        for a in range(z.shape[1]):
            phase = z[kept[p], a] * (1 / np.sqrt(z[kept[p], a].real ** 2 + z[kept[p], a].imag ** 2))
            if order > 1:
                angle = np.arctan2(phase.imag, phase.real) / order
                phase = complex(np.cos(angle), np.sin(angle))
            for i in range(len(turns)):
                for _ in range(abs(turns[i, a])):
                    x[p, i] *= phase if turns[i, a] > 0 else phase.conjugate()
    return x


def _phase_lift(rays: Ints, basis: Ints) -> tuple[Ints, int]:
    """A gauge in which only the coordinates of some independent rays have phases."""
    chosen: list[int] = []
    for index in np.argsort(np.abs(rays).sum(1), kind="stable").tolist():
        if len(chosen) < len(basis) and np.linalg.matrix_rank(rays[[*chosen, index]]) > len(chosen):
            chosen.append(index)
    order, turns = abs(round(np.linalg.det(rays[chosen]))), np.zeros(rays.shape, np.int64)
    turns[chosen] = np.rint(np.linalg.solve(rays[chosen].T, basis) * order)
    return turns, order


def _narrow_basis(characters: Ints) -> Ints:
    """A unimodular change of variables that makes the degree in each one low."""
    basis = np.eye(characters.shape[1], dtype=np.int64)

    def size(direction: Ints) -> tuple[int, int]:
        return int(np.square(powers := characters @ direction).sum()), int(np.ptp(powers))

    improved = True
    while improved:
        improved = False
        for (a, b), sign in itertools.product(itertools.permutations(range(len(basis)), 2), (1, -1)):
            while size(basis[:, a] + sign * basis[:, b]) < size(basis[:, a]):
                basis[:, a] += sign * basis[:, b]
                improved = True
    return basis
