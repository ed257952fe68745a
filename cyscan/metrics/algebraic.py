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

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import OutOfScope
from cyscan.geometry.nef import cartier_divisor, monomial_sections
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.metric import FittedMetric, blocks
from cyscan.metrics.monomials import Orbits
from cyscan.metrics.quotient import Chart, Functions, Quotient, unpacked
from cyscan.metrics.symmetries import Group
from cyscan.sampling.points import Points

MAX_DENOMINATOR = 12
BLOCK = 128
ITERATIONS = 30  # the most by default
USUAL_SECTIONS, MAX_SECTIONS = 130, 1000  # of Donaldson's model
MAX_PARAMETERS, MAX_ENTRIES = 5000, 200_000  # of the other: real numbers in H, and its entries that are not zero
USUAL_ENTRIES = 40_000  # beyond it, the metric is slow to evaluate
SYMMETRIC = 12  # symmetries per dimension, as a factor
KEPT_BYTES = 2**29  # of the training points' jets


class AlgebraicMetric(FittedMetric):
    """The sum is of Re(c s_i conj(s_j)), and `entries` has i, j, Re c and Im c. The s_i are monomials in x / units."""

    def __init__(self, quotient: Quotient, model: str, exponents: Ints, entries: Floats | None = None) -> None:
        super().__init__(quotient)
        self.model, self.exponents, self.entries = model, exponents, entries
        self.bundle = self.manifold.ambient.charges @ exponents[0]
        self.factor = float(quotient.t @ self.bundle / (self.bundle @ self.bundle) / quotient.size)
        self._sum: Functions | None = None

    def use(self, matrix: Any) -> None:
        """Set H, or any matrix with the same Hermitian part."""
        matrix = sparse.coo_array(matrix)
        upper = sparse.coo_array(sparse.triu(matrix) + sparse.tril(matrix, -1).conj().T)
        self.entries, self._sum = np.c_[upper.row, upper.col, upper.data.real, upper.data.imag], None

    @property
    def matrix(self) -> Complexes:
        """H."""
        rows, columns, real, imag = np.asarray(self.entries).T
        upper = np.zeros((len(self.exponents),) * 2, complex)
        upper[rows.astype(int), columns.astype(int)] = (real + 1j * imag) / 2
        return upper + upper.conj().T

    def values(self, z: Complexes) -> Complexes:
        """The sections (sections, points)."""
        x = (self.quotient.on_level_set(z)[0] / self.quotient.equations.units).T
        powers = np.cumprod([np.ones_like(x), *[x] * self.exponents.max()], axis=0)
        return math.prod(powers[column, i] for i, column in enumerate(self.exponents.T))  # type: ignore[return-value]

    def from_jets(self, chart: Chart, jets: Floats) -> Complexes:
        """The metric, from the jets of the sum, which are covariant: the bundle's curvature is added back."""
        n, jets = self.manifold.dimension, jets / jets[:, :1]
        d = jets[:, 1 : 1 + n] + 1j * jets[:, 1 + n : 1 + 2 * n]
        hessian = unpacked((jets[:, 1 + 2 * n :] + self.bundle @ chart.curvature).reshape(-1, n, n))
        return self.factor * (hessian - d[:, :, None] * d[:, None].conj())

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        if self._sum is None:
            sections = list(map((formulas := Formulas()).monomial, self.exponents.tolist()))
            terms = [
                (sections[int(i)], sections[int(j)], complex(*c)) for i, j, *c in np.asarray(self.entries).tolist()
            ]
            self._sum = Functions(self.quotient, formulas, [formulas.form(terms)])
        jets = np.empty((len(z), (self.manifold.dimension + 1) ** 2, 1))
        chart = self._sum.evaluate(z, jets, frame=wanted.get("frame", False), curvature=True)
        return chart, self.from_jets(chart, jets[:, :, 0])

    def description(self) -> dict[str, Any]:
        return {"model": self.model}

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"exponents": self.exponents, "entries": self.entries}


def chosen_sections(group: Group, t: Floats, model: str, degree: int | None, seconds: float) -> tuple[int, Ints]:
    """The degree, by default the highest that suits the seconds, and the sections of that power of the least bundle."""
    manifold = group.manifold
    ratios = [Fraction(ratio).limit_denominator(MAX_DENOMINATOR) for ratio in t / np.abs(t).max()]
    if not np.allclose(np.array(ratios, float), t / np.abs(t).max(), rtol=0, atol=1e-9):
        raise OutOfScope(
            f"the model {model} needs a class proportional to a line bundle's, with integers up to {MAX_DENOMINATOR}, "
            f"and {t.tolist()} is not one"
        )
    common = math.lcm(*(ratio.denominator for ratio in ratios))
    divisor = cartier_divisor(manifold.ambient, [int(ratio * common) for ratio in ratios])
    volume = manifold.volume(manifold.ambient.charges @ divisor)  # the sections are more than volume * degree^n

    def within(power: int, usual: bool) -> Ints | None:
        most = (USUAL_SECTIONS if usual else MAX_SECTIONS) if model == "donaldson" else 10 * MAX_SECTIONS
        if volume * power**manifold.dimension > most:
            return None
        if len(exponents := monomial_sections(manifold.ambient, power * divisor)) > most:
            return None
        entries = int(np.square(np.bincount(group.charges(exponents))).sum())
        parameters = min(entries, entries / len(group.cosets) + entries**0.5)
        cost = 10 * training_size(parameters) * (4e-9 * entries + 1e-7 * parameters + 4e-11 * parameters**2)
        small = entries <= USUAL_ENTRIES and cost <= seconds if usual else entries <= MAX_ENTRIES
        return exponents if model == "donaldson" or (small and parameters <= MAX_PARAMETERS) else None

    degree = degree or next(power for power in itertools.count(1) if within(power + 1, True) is None)
    if (exponents := within(degree, False)) is None:
        limit = (
            f"{MAX_SECTIONS} sections"
            if model == "donaldson"
            else f"{MAX_PARAMETERS} parameters or {MAX_ENTRIES} terms"
        )
        raise OutOfScope(f"at degree {degree}, the model {model} has more than its limit of {limit}")
    return degree, exponents


def suits(group: Group, t: Floats, seconds: float) -> bool:
    """Whether X is so symmetric that this model, at a degree that is quick, is far better than a network."""
    if group.order < SYMMETRIC**group.manifold.dimension:
        return False
    try:
        return chosen_sections(group, t, "algebraic", None, seconds)[0] >= 8
    except OutOfScope:
        return False


def training_size(parameters: float) -> int:
    return round(1000 + 18 * parameters)


def balance(metric: AlgebraicMetric, points: Points) -> Iterator[float]:
    """Donaldson's iteration, H -> the inverse of <conj(s_i) s_j / sum H s conj(s)>. Yields each step's size.

    The sections that vanish on X are left out of the inverse.
    """
    change, matrix = math.inf, np.eye(len(metric.exponents), dtype=complex)
    while change > 1e-3:
        moments = np.zeros_like(matrix)
        for block in blocks(len(points), 4 * BLOCK):
            s, share = metric.values(points.z[block]), points.weight[block] / points.weight.sum()
            moments += s.conj() * (share / np.einsum("ip,ip->p", s, matrix @ s.conj()).real) @ s.T
        scales = np.outer(*[1 / np.sqrt(np.diag(moments).real)] * 2)
        values, vectors = np.linalg.eigh(moments * scales)
        vectors, values = vectors[:, values > 1e-11], values[values > 1e-11]
        root = vectors * np.sqrt(values)
        change = float(np.abs(np.linalg.eigvalsh(root.conj().T @ (matrix / scales) @ root) * len(values) - 1).max())
        metric.use(matrix := scales * (vectors / values @ vectors.conj().T) / len(values))
        yield change


class InvariantForms:
    """A basis of the sums of H_ij s_i conj(s_j) that a group fixes. `start` is the balanced one with diagonal H."""

    def __init__(self, metric: AlgebraicMetric, group: Group, points: Points) -> None:
        exponents, formulas, charges = metric.exponents, Formulas(), group.charges(metric.exponents)
        orbits, row = Orbits(formulas, group), {formulas.monomial(e): i for i, e in enumerate(exponents.tolist())}
        sectors = (np.flatnonzero(charges == charge).tolist() for charge in np.unique(charges))
        pairs = itertools.chain.from_iterable(itertools.combinations_with_replacement(own, 2) for own in sectors)
        forms = [form for i, j in pairs for form in orbits.sums(exponents[i], exponents[j])]
        terms = [(f, row[a], row[b], c) for f, form in enumerate(forms) for a, b, c in formulas.nodes[form][1]]
        self._form, self._row, self._column, weights = map(np.array, zip(*terms))
        squares = np.abs(metric.values(points.z)) ** 2
        diagonal = 1 / squares.mean(1)
        for _ in range(10):
            diagonal = 1 / (squares @ (points.weight / (diagonal @ squares)))
        sizes = np.sqrt(diagonal[self._row] * diagonal[self._column]) / np.abs(weights)
        self.scales = np.bincount(self._form, sizes) / np.bincount(self._form)
        self.functions, self._weights = Functions(metric.quotient, formulas, forms), weights * self.scales[self._form]
        self.start = (np.bincount(self._form, self._row == self._column) > 0).astype(float)
        self._shape = len(exponents), len(exponents)

    def matrix(self, theta: Floats) -> Any:
        return sparse.coo_array((self._weights * theta[self._form], (self._row, self._column)), self._shape)


def minimise(forms: InvariantForms, metric: AlgebraicMetric, points: Points) -> Iterator[float]:
    """Levenberg and Marquardt's method, until it stands still. Yields each step's mean |eta - 1|."""
    share, n, theta = points.weight / points.weight.sum(), metric.manifold.dimension, forms.start
    kept: dict[int, tuple[Chart, Floats]] = {}

    def local(theta: Floats) -> Iterator[tuple[slice, Chart, Floats, Floats, Complexes]]:
        """Each block with its chart, the jets of all the forms, those of their sum, and the metric."""
        for block in blocks(len(points), 2 * BLOCK):
            chart, jets = found = kept.get(block.start) or forms.functions.jets(points.z[block], curvature=True)
            if jets[0].nbytes * block.stop <= KEPT_BYTES:
                kept[block.start] = found
            yield block, chart, jets, (total := jets @ (theta * forms.scales)), metric.from_jets(chart, total)

    def measured(theta: Floats) -> tuple[float, Floats]:
        """The energy, and eta / <eta>."""
        eta = np.empty(len(points))
        for block, chart, _, total, g in local(theta):
            if not ((eigenvalues := np.linalg.eigvalsh(g)).min() > 0 and total[:, 0].min() > 0):
                return math.inf, eta
            eta[block] = np.exp(chart.log_eta) * eigenvalues.prod(1)
        eta /= share @ eta
        return float(share @ (eta - 1) ** 2), eta

    def linearised(theta: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The normal equations. The last column of `rows` serves to take off the derivative of <eta>."""
        normal, downhill, mean = np.zeros((len(theta) + 1,) * 2), np.zeros(len(theta) + 1), np.zeros(len(theta))
        for block, _, jets, total, g in local(theta):
            inverse, total = np.linalg.inv(g), total.T
            d = ((total[1 : 1 + n] + 1j * total[1 + n : 1 + 2 * n]) / total[0]).T
            raised, packed = (inverse @ d[:, :, None])[:, :, 0], (inverse.real + inverse.imag).reshape(len(g), -1)
            by_value = 2 * (d.conj() * raised).real.sum(1) - (packed.T * total[1 + 2 * n :]).sum(0) / total[0]
            pull = np.c_[by_value, -2 * raised.real, -2 * raised.imag, packed] * (metric.factor / total[0])[:, None]
            slopes, root = (pull[:, None] @ jets)[:, 0] * forms.scales, np.sqrt(share[block])  # of log eta
            rows = np.c_[slopes, np.ones(len(g))] * (eta[block] * root)[:, None]
            normal += rows.T @ rows
            downhill += ((1 - eta[block]) * root) @ rows
            mean += (share * eta)[block] @ slopes
        normal = normal[:-1] - np.outer(mean, normal[-1])
        return normal[:, :-1] - np.outer(normal[:, -1], mean), downhill[:-1] - mean * downhill[-1]

    (energy, eta), caution, gain = measured(theta), 1e-3, math.inf
    if energy == math.inf:
        raise OutOfScope("the bundle's sections do not give a metric on the manifold; raise the degree")
    while gain > 1.02 and caution < 1e4:
        normal, downhill = linearised(theta, eta)
        while caution < 1e4:
            step = np.linalg.solve(normal + caution * np.diag(np.diag(normal) + 1e-9 * normal.max()), downhill)
            if (trial := measured(theta + step))[0] < energy:
                gain, theta, (energy, eta) = energy / trial[0], theta + step, trial
                caution = max(caution / 30, 1e-14)
                break
            caution *= 30 if caution < 1e-6 else 10
        metric.use(forms.matrix(theta))
        yield float(share @ np.abs(eta - 1))
