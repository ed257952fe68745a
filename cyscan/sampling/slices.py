"""Sampling any complete intersection by cutting it down to points with random sections of nef bundles.

This is section 2.7 of arXiv:2205.13408. By Shiffman and Zelditch, the points cut out by Gaussian sections of bundles a,
b, c follow the form J_a J_b J_c. Each draw picks the bundles at random, so the points follow J^3 for the sum J of all
the forms. Their number is an intersection number, and a draw counts only once every one of them has been found.
"""

import math
from collections.abc import Callable

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import CyscanError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.equations import Equations
from cyscan.geometry.evaluation import TableBuilder
from cyscan.geometry.frames import tangent_frames
from cyscan.geometry.nef import NefBundles
from cyscan.identity import stream
from cyscan.sampling.homotopy import System, follow

BATCH_POINTS = 512
POOL = 64
ROUNDS = 40
PILOT_ROUNDS = 2
TOLERANCE = 0.15
MAX_FULL_BASIS = 30  # a bundle with more sections has only their sizes fitted

Starts = Callable[[int, int], tuple[Complexes, Complexes]]  # for a target and a round: points, and each one's slices


class SliceSampler:
    def __init__(self, manifold: CalabiYau) -> None:
        self.manifold, self.bundles, ambient = manifold, NefBundles.of(manifold.ambient), manifold.ambient
        self.shift, self.sizes = _levelling_shift(manifold), 1 / np.sqrt(np.bincount(ambient.classes)[ambient.classes])
        self.equations = Equations.rescaled(manifold, self.shift, self.sizes)
        builder, axes = TableBuilder(self.sizes), range(ambient.coordinates)
        rows = [builder.add(*polynomial) for polynomial in self.equations.polynomials]
        monomials = [
            builder.add(exponents[None], [np.prod(self.sizes**exponents)]) for exponents in self.bundles.exponents
        ]
        slopes = [(m, i, builder.derivative(monomials[m], i)) for m, i in np.argwhere(self.bundles.exponents).tolist()]
        self.system = System(
            np.array([[*(builder.derivative(row, axis) for axis in axes), row] for row in rows]),
            np.array([*slopes, *((m, len(axes), row) for m, row in enumerate(monomials))]),
        )
        self.table = builder.table()
        form, n = manifold.intersections, manifold.dimension
        numbers = form.contract(np.ones(len(form.basis)), n)[np.ix_(*[form.basis] * n)]
        for _ in range(n):
            numbers = np.tensordot(numbers, self.bundles.classes, (0, 1))
        self.numbers = np.rint(numbers).astype(np.int64)  # of points, by the bundles of the slices
        self.types = np.sort(np.argwhere(self.numbers), axis=1)
        self.draws = max(8, round(BATCH_POINTS * len(self.types) / self.numbers.sum()))
        rng = stream("slices", manifold.complex_key)
        self.probes = _gaussian(rng, (2, len(monomials)))
        self.bases = [
            np.diag(np.exp(-self.bundles.exponents[b] @ np.log(self.sizes))) + 0j for b in self.bundles.blocks
        ]
        self.pool, self.anchors = self._some_points(rng), dict[tuple[int, ...], tuple[Complexes, Complexes]]()
        for _ in range(PILOT_ROUNDS):
            x, weight, _ = self._weighted(rng)
            self._balance(x, weight / weight.sum())

    def batch(self, rng: np.random.Generator) -> tuple[Complexes, Floats, Ints, int]:
        """Cox coordinates, weights and draw numbers of the points of one batch, and its number of draws."""
        x, weight, draw = self._weighted(rng)
        return x * np.exp(-self.shift), weight, draw, self.draws

    def _weighted(self, rng: np.random.Generator) -> tuple[Complexes, Floats, Ints]:
        n, charges = self.manifold.dimension, self.manifold.ambient.charges
        types = list(map(tuple, self.types[rng.integers(len(self.types), size=self.draws)].tolist()))
        self._anchor(sorted(set(types) - self.anchors.keys()))
        targets = self._random_slices(rng, types)

        def starts(draw: int, attempt: int) -> tuple[Complexes, Complexes]:
            return (
                self.anchors[types[draw]]
                if attempt < 4
                else self._through_pool(rng, types[draw], self.numbers[types[draw]])
            )

        x, draw = self._solve(types, targets, starts)
        frame, log_eta = tangent_frames(self.table, self.system.equations, np.ascontiguousarray(charges), x)
        density = np.linalg.det(self.bundles.metric(x, frame, np.ones(len(self.bases)), self.bases)).real
        scale = np.pi**n * len(self.types) / math.factorial(n)
        return x, scale * np.exp(-log_eta - self.equations.log_eta_offset) / density, draw

    def _solve(self, types: list[tuple[int, ...]], targets: Complexes, starts: Starts) -> tuple[Complexes, Ints]:
        """Every point of each target, with the target that it is on. Those that lack some are tried again."""
        wanted = self.numbers[tuple(np.array(types).T)]
        x, owner, marks = np.zeros((0, len(self.shift)), complex), np.zeros(0, np.int64), np.zeros(0, complex)
        lacking = np.arange(len(types))
        for attempt in range(ROUNDS):
            points, slices = zip(*(starts(target, attempt) for target in lacking.tolist()))
            new, new_owner = np.concatenate(points), np.repeat(lacking, list(map(len, points)))
            origins, origin_owner = np.concatenate(slices), np.repeat(lacking, list(map(len, slices)))
            origin = np.repeat(np.arange(len(origins)), [len(p) // len(s) for p, s in zip(points, slices) for _ in s])
            # The nearest phase and size of each slice give the shortest path; a later attempt takes a detour.
            overlap = (origins.conj() * targets[origin_owner]).sum(2, keepdims=True)
            origins *= np.exp(
                1j * (np.angle(overlap) + 0.4 * np.sin(attempt * np.arange(1, origins.shape[1] + 1))[:, None])
            )
            origins /= np.linalg.norm(origins, axis=2, keepdims=True)
            ends, tolerance = np.stack([len(targets) + origin, new_owner], axis=1), TOLERANCE / min(1 + attempt, 6)
            arrived = follow(self.table, self.system, new, ends, np.concatenate([targets, origins]), 0.0, tolerance) > 0
            x, owner = np.concatenate([x, new[arrived]]), np.concatenate([owner, new_owner[arrived]])
            marks = np.concatenate([marks, self._marks(new[arrived])])
            order = np.lexsort((marks.real, owner))
            order = order[(np.diff(owner[order], prepend=-1) > 0) | (np.abs(np.diff(marks[order], prepend=0)) > 1e-8)]
            x, owner, marks = x[order], owner[order], marks[order]
            found = np.bincount(owner, minlength=len(types))
            if not len(lacking := np.flatnonzero(found != wanted)):
                return x, owner
            if (found > wanted).any():
                break
        raise CyscanError(
            f"a slice has {found[lacking[0]]} points, where the intersection number is {wanted[lacking[0]]}: "
            "the equations may be singular or dependent"
        )

    def _marks(self, x: Complexes) -> Complexes:
        """A generic function on the ambient space, which tells points apart."""
        values, firsts = self.bundles.values(x), [block.start for block in self.bundles.blocks]
        one, two, norms = (np.add.reduceat(values * other, firsts, axis=1) for other in (*self.probes, values.conj()))
        return (one * two.conj() / norms).sum(1)

    def _anchor(self, types: list[tuple[int, ...]]) -> None:
        """Solve one slice of each type, for its draws to start from. A path from a random point ends at a random root.

        Each type has random numbers of its own, so that it does not matter which batch needs it first.
        """
        if not types:
            return
        streams = [stream("anchor", self.manifold.complex_key, kind) for kind in types]
        targets = np.concatenate([self._random_slices(rng, [kind]) for rng, kind in zip(streams, types)])
        x, owner = self._solve(
            types,
            targets,
            lambda k, attempt: self._through_pool(streams[k], types[k], (2 + attempt // 4) * self.numbers[types[k]]),
        )
        self.anchors |= {kind: (x[owner == k], targets[k : k + 1]) for k, kind in enumerate(types)}

    def _random_slices(self, rng: np.random.Generator, types: list[tuple[int, ...]]) -> Complexes:
        """Coefficients (draws, n, monomials), of unit length."""
        bundle = np.array(types)
        slices = np.zeros((*bundle.shape, len(self.bundles.exponents)), np.complex128)
        for a in np.unique(bundle):
            slices[bundle == a, self.bundles.blocks[a]] = (
                _gaussian(rng, ((bundle == a).sum(), len(self.bases[a]))) @ self.bases[a]
            )
        return slices / np.linalg.norm(slices, axis=2, keepdims=True)

    def _through_pool(self, rng: np.random.Generator, kind: tuple[int, ...], count: int) -> tuple[Complexes, Complexes]:
        """Known points, and a random slice through each."""
        x, slices = self.pool[rng.integers(len(self.pool), size=count)], self._random_slices(rng, [kind] * count)
        values = self.bundles.values(x)[:, None] * (slices != 0)
        return x, slices - values.conj() * ((slices * values).sum(2) / np.square(np.abs(values)).sum(2))[:, :, None]

    def _some_points(self, rng: np.random.Generator) -> Complexes:
        """Points of X by Newton's method. Those whose coordinates shrink towards the excluded set are dropped."""
        x = _gaussian(rng, (4 * POOL, len(self.sizes))) * self.sizes
        no_slices = np.zeros((1, self.manifold.dimension, len(self.bundles.exponents)), complex)
        for _ in range(8):
            steps = follow(self.table, self.system, x, np.zeros((len(x), 2), np.int64), no_slices, 1.0, TOLERANCE)
            x = self._regauged(x[steps > 0])
        x = x[steps[steps > 0] <= 2]
        if not len(x):
            raise CyscanError("no smooth point of the manifold was found: the equations may be singular or dependent")
        return x

    def _regauged(self, x: Complexes) -> Complexes:
        """The gauge in which each bundle's sections have about unit length."""
        squares = np.square(np.abs(self.bundles.values(x)))
        logs = np.log(np.add.reduceat(squares, [block.start for block in self.bundles.blocks], axis=1) + 1e-300)
        return x * np.exp(-logs / 2 @ np.linalg.pinv(self.bundles.classes).T @ self.manifold.ambient.charges)

    def _balance(self, x: Complexes, share: Floats) -> None:
        """Make the sections orthonormal in the measure |Omega|^2, which brings J^3 nearer to it (Donaldson's T map)."""
        values, share = self.bundles.values(x), np.minimum(share, 10 / len(share))
        for a, block in enumerate(self.bundles.blocks):
            for _ in range(3):
                s = values[:, block] @ self.bases[a].T
                gram = (s.T * (share / np.square(np.abs(s)).sum(1))) @ s.conj()
                gram = np.diag(np.diag(gram)) if len(gram) > MAX_FULL_BASIS else gram
                gram = gram * (len(gram) / np.trace(gram)) + 0.1 * np.eye(len(gram))
                self.bases[a] = np.linalg.solve(np.linalg.cholesky(gram), self.bases[a])


def _gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Complexes:
    return rng.normal(scale=0.5**0.5, size=(*shape, 2)).view(complex)[..., 0]


def _levelling_shift(manifold: CalabiYau) -> Floats:
    """The rescaling of the coordinates that brings the coefficients of each equation nearest to one size."""
    exponents = np.concatenate([p.exponents - p.exponents.mean(0) for p in manifold.polynomials])
    return np.linalg.lstsq(exponents, np.log(np.abs(np.concatenate([p.coefficients for p in manifold.polynomials]))))[0]
