"""Metrics c d dbar log sum H_ij s_i conj(s_j), over the monomial sections of an ample bundle: the classical baselines.

Donaldson's H is the balanced one. Headrick and Nassar's minimises the mean of (eta / <eta> - 1)^2.
"""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.nef import cartier_divisor, monomial_sections
from cyscan.metrics.metric import FittedMetric, blocks
from cyscan.metrics.quotient import Chart, Quotient
from cyscan.metrics.symmetries import phase_charges, swaps
from cyscan.sampling.points import Points

MAX_DENOMINATOR = 12
BLOCK = 128
# The most sections and real parameters: by default, and when the degree is given.
LIMITS = {"donaldson": ((130, math.inf), (1000, math.inf)), "algebraic": ((1100, 1300), (4000, 5000))}


class AlgebraicMetric(FittedMetric):
    def __init__(self, quotient: Quotient, model: str, exponents: Ints, matrix: Complexes) -> None:
        super().__init__(quotient)
        self.model, self.exponents = model, exponents
        bundle = self.manifold.ambient.charges @ exponents[0]
        self.factor = float(quotient.t @ bundle / (bundle @ bundle) / quotient.size)
        self.use(matrix)

    def use(self, matrix: Any) -> None:
        """Set H."""
        self.matrix = sparse.csr_array(matrix)
        self._fastest = self.matrix if self.matrix.nnz < 0.03 * len(self.exponents) ** 2 else self.matrix.toarray()

    def values(self, x: Complexes) -> Complexes:
        """The sections (sections, points)."""
        powers = np.cumprod([np.ones_like(x.T), *[x.T] * self.exponents.max()], axis=0)
        return math.prod(powers[column, i] for i, column in enumerate(self.exponents.T))  # type: ignore[return-value]

    def jets(self, chart: Chart) -> tuple[Complexes, Complexes]:
        """The sections and their derivatives s (sections, points, 1 + n), and M = s H s^H (points, 1 + n, 1 + n)."""
        s = np.ones((len(self.exponents), len(chart.x), 1 + self.manifold.dimension), complex)
        s[:, :, 1:] = np.tensordot(self.exponents, chart.frame / chart.x[:, None], (1, 2))
        s *= self.values(chart.x)[:, :, None]
        paired = (self._fastest @ s.conj().reshape(len(s), -1)).reshape(s.shape)
        return s, s.transpose(1, 2, 0) @ paired.transpose(1, 0, 2)

    def from_jets(self, m: Complexes) -> Complexes:
        m = m / m[:, :1, :1].real
        return self.factor * (m[:, 1:, 1:] - m[:, 1:, :1] * m[:, :1, 1:])

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        charts = (self.quotient.chart(z[block], frame=True) for block in blocks(len(z), BLOCK))
        return self.quotient.chart(z, **wanted), np.concatenate([self.from_jets(self.jets(c)[1]) for c in charts])

    def description(self) -> dict[str, Any]:
        return {"model": self.model}

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"exponents": self.exponents, "matrix": self.matrix.toarray()}


def chosen_sections(manifold: CalabiYau, t: Floats, model: str, degree: int | None) -> tuple[int, Ints]:
    """The degree, by default the highest that is quick, and the sections of that power of the least bundle along t."""
    ratios = [Fraction(ratio).limit_denominator(MAX_DENOMINATOR) for ratio in t / np.abs(t).max()]
    if not np.allclose(np.array(ratios, float), t / np.abs(t).max(), rtol=0, atol=1e-9):
        raise OutOfScope(
            f"the model {model} needs a class proportional to a line bundle's, with integers up to {MAX_DENOMINATOR}, "
            f"and {t.tolist()} is not one"
        )
    common = math.lcm(*(ratio.denominator for ratio in ratios))
    divisor = cartier_divisor(manifold.ambient, [int(ratio * common) for ratio in ratios])
    volume = manifold.volume(manifold.ambient.charges @ divisor)  # the sections are more than volume * degree^n

    def within(power: int, limits: tuple[float, float]) -> Ints | None:
        if volume * power**manifold.dimension > limits[0]:
            return None
        exponents = monomial_sections(manifold.ambient, power * divisor)
        small = len(exponents) <= limits[0] and (limits[1] == math.inf or _count(manifold, exponents) <= limits[1])
        return exponents if small else None

    usual, most = LIMITS[model]
    degree = degree or next(power for power in itertools.count(1) if within(power + 1, usual) is None)
    if (exponents := within(degree, most)) is None:
        parameters = f" or {most[1]} parameters" * (most[1] < math.inf)
        raise OutOfScope(
            f"at degree {degree}, the model {model} has more than its limit of {most[0]} sections{parameters}"
        )
    return degree, exponents


def _count(manifold: CalabiYau, exponents: Ints) -> float:
    pairs = np.square(np.bincount(phase_charges(manifold, exponents))).sum()
    return math.inf if pairs > 200_000 else invariant_forms(manifold, exponents)[2].shape[1]


def invariant_forms(manifold: CalabiYau, exponents: Ints) -> tuple[Ints, Ints, Any]:
    """The entries (i, j) of H that the symmetries allow, and the sparse matrix that gives them from real numbers."""
    charges, count = phase_charges(manifold, exponents), len(exponents)
    rows, columns = np.nonzero(charges[:, None] == charges)
    entries, place = np.arange(len(rows)), {tuple(monomial): i for i, monomial in enumerate(exponents.tolist())}

    def entry(i: Ints, j: Ints) -> Ints:
        return np.searchsorted(rows * count + columns, i * count + j)

    moves = (np.array([place[tuple(monomial)] for monomial in exponents[:, s].tolist()]) for s in swaps(manifold))
    images = np.array([entries, *(entry(move[rows], move[columns]) for move in moves)])
    graph = sparse.coo_array((np.ones(images.size), (np.tile(entries, len(images)), images.ravel())))
    orbit = connected_components(graph, directed=False)[1]
    mirror = orbit[entry(columns, rows)]  # of two conjugate orbits, the first names the real part
    real = sparse.csr_array((np.ones(len(rows)), (entries, np.minimum(orbit, mirror))), (len(rows), orbit.max() + 1))
    return rows, columns, real + sparse.csr_array((1j * np.sign(orbit - mirror), (entries, np.maximum(orbit, mirror))))


def _moments(metric: AlgebraicMetric, points: Points) -> Complexes:
    """The mean of conj(s_i) s_j / sum H s conj(s)."""
    total = np.zeros(metric.matrix.shape, complex)
    for block in blocks(len(points), 4 * BLOCK):
        s = metric.values(metric.quotient.on_level_set(points.z[block])[0])
        total += s.conj() * (points.weight[block] / np.einsum("ip,ip->p", s, metric._fastest @ s.conj()).real) @ s.T
    return total / points.weight.sum()


def balance(metric: AlgebraicMetric, points: Points) -> Iterator[float]:
    """Donaldson's iteration, H -> the inverse of those moments, until it stands still. Yields each step's size.

    The sections that vanish on X are left out of the inverse.
    """
    change = math.inf
    while change > 1e-3:
        moments = _moments(metric, points)
        scales = np.outer(*[1 / np.sqrt(np.diag(moments).real)] * 2)
        values, vectors = np.linalg.eigh(moments * scales)
        vectors, values = vectors[:, values > 1e-11], values[values > 1e-11]
        root = vectors * np.sqrt(values)
        change = float(
            np.abs(
                np.linalg.eigvalsh(root.conj().T @ (metric.matrix.toarray() / scales) @ root) * len(values) - 1
            ).max()
        )
        metric.use(scales * (vectors / values @ vectors.conj().T) / len(values))
        yield change


def minimise(metric: AlgebraicMetric, points: Points) -> Iterator[float]:
    """Levenberg and Marquardt's method on the invariant H, until it stands still. Yields each step's mean |eta - 1|."""
    rows, columns, forms = invariant_forms(metric.manifold, metric.exponents)
    charts = [metric.quotient.chart(points.z[block], frame=True) for block in blocks(len(points), BLOCK)]
    squares = np.abs(metric.values(np.concatenate([chart.x for chart in charts[:32]]))) ** 2
    share, n, diagonal = points.weight / points.weight.sum(), metric.manifold.dimension, 1 / squares.mean(1)
    for _ in range(10):  # the balanced diagonal H is the start, and sets the scales
        diagonal = 1 / (squares @ (share[: squares.shape[1]] / (diagonal @ squares)))
    theta = (forms.T @ np.where(rows == columns, diagonal[rows], 0)).real / abs(forms).sum(0)
    diagonal = (forms @ theta).real[rows == columns]
    forms, theta = forms.multiply(np.sqrt(diagonal[rows] * diagonal[columns])[:, None]).tocsr(), np.sign(theta)

    def linearised(theta: Floats) -> tuple[float, Floats, Floats]:
        """The energy, eta / <eta>, and the derivatives of log eta. det g is det M / M_00^(n + 1), times a constant."""
        metric.use(sparse.coo_array((forms @ theta, (rows, columns))))
        eta, slopes = np.empty(len(points)), np.empty((len(points), len(theta)), np.float32)
        for block, chart in zip(blocks(len(points), BLOCK), charts):
            s, m = metric.jets(chart)
            eigenvalues = np.linalg.eigvalsh(metric.from_jets(m))
            if not (eigenvalues.min() > 0 and m[:, 0, 0].real.min() > 0):
                return math.inf, eta, slopes
            eta[block], pull = np.exp(chart.log_eta) * eigenvalues.prod(1), np.linalg.inv(m)
            pull[:, 0, 0] -= (n + 1) / m[:, 0, 0]
            pulled = np.ascontiguousarray((s.transpose(1, 0, 2) @ pull.mT).transpose(1, 0, 2))
            slopes[block] = (forms.T @ np.einsum("epm,epm->ep", pulled[rows], s.conj()[columns])).real.T
        eta /= share @ eta
        return float(share @ (eta - 1) ** 2), eta, slopes

    (energy, eta, slopes), caution, gain = linearised(theta), 1e-3, math.inf
    if energy == math.inf:
        raise OutOfScope("the bundle's sections do not give a metric on the manifold; raise the degree")
    while gain > 1.02 and caution < 1e4:
        normal, downhill, mean = np.zeros((len(theta),) * 2), np.zeros(len(theta)), (share * eta) @ slopes
        for block in blocks(len(points), 8 * BLOCK):
            jacobian = (slopes[block] - mean) * (eta[block] * np.sqrt(share[block]))[:, None]
            normal += jacobian.T @ jacobian
            downhill += ((1 - eta[block]) * np.sqrt(share[block])) @ jacobian
        while caution < 1e4:
            step = np.linalg.solve(normal + caution * np.diag(np.diag(normal) + 1e-9 * normal.max()), downhill)
            if (trial := linearised(theta + step))[0] < energy:
                gain, theta, (energy, eta, slopes), caution = energy / trial[0], theta + step, trial, caution / 30
                break
            caution *= 10
        metric.use(sparse.coo_array((forms @ theta, (rows, columns))))
        yield float(share @ np.abs(eta - 1))
