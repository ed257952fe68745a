"""Exact intersection numbers and Chern numbers of a smooth complete intersection."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.errors import InputError
from cyscan.geometry.toric import ToricVariety

PRIME = 2**127 - 1
MAX_TERMS = 100_000


@dataclass(frozen=True, eq=False)
class IntersectionForm:
    """The integrals over X of products of generators: the toric divisors, or the hyperplanes of projective factors.

    The Chern roots of X are generator g, `multiplicities[g]` times, less the rows of `normal`.
    """

    dimension: int
    numbers: dict[tuple[int, ...], int]  # the non-zero ones, by ascending tuples of generators
    multiplicities: Ints
    normal: Ints  # (equations, generators)
    basis: tuple[int, ...]  # the generators that are J_a

    @cached_property
    def _entries(self) -> tuple[Ints, Ints]:
        """Every non-zero entry of the symmetric tensor: indices (dimension, entries) and values."""
        entries = {order: value for key, value in self.numbers.items() for order in itertools.permutations(key)}
        indices = np.array(list(entries), dtype=np.int64).reshape(-1, self.dimension)
        return indices.T, np.array(list(entries.values()), dtype=np.int64)

    def _power_sum(self, indices: Ints) -> Ints:
        """The coefficient of each entry's product of generators in the sum of that power of the Chern roots."""
        tangent = self.multiplicities[indices[0]] * (indices == indices[0]).all(0)
        return tangent - self.normal[:, indices].prod(1).sum(0)

    @cached_property
    def euler(self) -> int:
        """The top Chern number, from power sums by Newton's identities."""
        indices, values = self._entries
        total = Fraction()
        for parts in _partitions(self.dimension, self.dimension):
            sums = [self._power_sum(block) for block in np.split(indices, np.cumsum(parts)[:-1])]
            symmetry = math.prod(part**times * math.factorial(times) for part, times in Counter(parts).items())
            total += Fraction((-1) ** (self.dimension - len(parts)) * int(values @ math.prod(sums)), symmetry)
        return int(total)

    def index(self, bundle: Sequence[int]) -> int:
        """chi(X, L) for c1(L) = sum k_a J_a, by Riemann-Roch. Where c1(X) = 0, Todd's class is that below.

        With p_k the power sums of the Chern roots, it is 1 - p2 / 24 + p2^2 / 1152 + p4 / 2880 up to dimension five.
        """
        indices, values = self._entries
        degrees = np.zeros(len(self.multiplicities), object)
        degrees[list(self.basis)] = bundle
        total = Fraction()
        for parts, denominator in (((), 1), ((2,), -24), ((2, 2), 1152), ((4,), 2880)):
            if sum(parts) <= self.dimension:
                *blocks, rest = np.split(indices, np.cumsum(parts, dtype=int))
                terms = values * math.prod(map(self._power_sum, blocks)) * degrees[rest].prod(0)
                total += Fraction(int(terms.sum()), denominator * math.factorial(len(rest)))
        return int(total)

    @cached_property
    def c2(self) -> Ints:
        """Where c1 = 0, the integrals of c2 with dimension - 2 generators: a vector on a threefold."""
        indices, values = self._entries
        shape = (len(self.multiplicities),) * (self.dimension - 2)
        twice = np.zeros(math.prod(shape), np.int64)
        np.subtract.at(
            twice,
            np.ravel_multi_index(tuple(indices[2:]), shape) if shape else 0 * values,
            values * self._power_sum(indices[:2]),
        )
        return twice.reshape(shape) // 2

    @cached_property
    def in_basis(self) -> list[list[int]]:
        """Rows [a, b, c, d_abc] with a <= b <= c, for the non-zero numbers."""
        place = {generator: a for a, generator in enumerate(self.basis)}
        rows = ((key, value) for key, value in self.numbers.items() if all(g in place for g in key))
        return sorted([*sorted(place[g] for g in key), value] for key, value in rows)

    @cached_property
    def _slope_terms(self) -> dict[tuple[int, ...], list[tuple[int, int]]]:
        """For each monomial in the t_a, the generators whose slope has it, with its coefficient there."""
        place = {generator: a for a, generator in enumerate(self.basis)}
        terms = defaultdict(list)
        for key, value in self.numbers.items():
            for generator, rest in {key[k]: key[:k] + key[k + 1 :] for k in range(len(key))}.items():
                if all(map(place.__contains__, rest)):
                    orderings = len(set(itertools.permutations(rest)))
                    terms[tuple(map(place.__getitem__, rest))].append((generator, value * orderings))
        return terms

    def degree_and_slopes(self, t: Floats) -> tuple[float, Floats]:
        """The integral of J^n, and that of J^(n-1) with each generator, for J = sum t_a J_a.

        They are summed in integers and rounded once: near a wall, or at large h11, the terms dwarf their sum.
        """
        ratios = [modulus.as_integer_ratio() for modulus in t.tolist()]
        scale = max(denominator for _, denominator in ratios)  # all are powers of two
        whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
        slopes = [0] * len(self.multiplicities)
        for monomial, coefficients in self._slope_terms.items():
            power = math.prod(map(whole.__getitem__, monomial))
            for generator, coefficient in coefficients:
                slopes[generator] += coefficient * power
        degree = sum(modulus * slopes[generator] for modulus, generator in zip(whole, self.basis))
        unit = scale ** (self.dimension - 1)
        return degree / (unit * scale), np.array([slope / unit for slope in slopes])

    def contract(self, t: Floats | Ints, free: int) -> Floats:
        """The integrals of J^(dimension - free) with `free` generators, in floating point."""
        indices, values = self._entries
        kahler = np.zeros(len(self.multiplicities))
        kahler[list(self.basis)] = t
        terms = values * kahler[indices[free:]].prod(0)
        if not free:
            return np.array(terms.sum())
        result = np.zeros((len(kahler),) * free)
        np.add.at(result, tuple(indices[:free]), terms)
        return result


def toric_hypersurface_form(ambient: ToricVariety) -> IntersectionForm:
    """The form of the anticanonical hypersurface, by localisation at the torus-fixed points.

    Each cone adds prod(weights of the divisors) / (volume * prod(all its weights)). The sum is taken modulo a prime far
    above any intersection number, so it is exact, and a fraction cannot pass for an integer.
    """
    duals, volumes = ambient.dual_bases
    dimension = ambient.dimension - 1
    base = 2 * int(np.abs(duals).max()) + 1  # its powers lie on no wall
    direction = np.array([base**k for k in range(ambient.dimension)], dtype=object)
    sums: dict[tuple[int, ...], int] = defaultdict(int)
    for cone, weights, volume in zip(ambient.cones.tolist(), (direction @ duals).tolist(), volumes.tolist()):
        share = sum(weights) * pow(volume * math.prod(weights), -1, PRIME)
        products = itertools.combinations_with_replacement(weights, dimension)
        for key, factors in zip(itertools.combinations_with_replacement(cone, dimension), products):
            sums[key] += share * math.prod(factors)
    numbers = {key: value for key, total in sums.items() if (value := (total + PRIME // 2) % PRIME - PRIME // 2)}
    if max(map(abs, numbers.values()), default=0) > 2**40:
        raise InputError("the hypersurface has fractional intersection numbers: it meets an ambient singularity")
    ones = np.ones(ambient.coordinates, np.int64)
    return IntersectionForm(dimension, numbers, ones, ones[None], ambient.basis)


def projective_form(factors: Sequence[int], configuration: Any) -> IntersectionForm:
    """The form of a complete intersection in a product of projective spaces; c1 need not vanish.

    Multiplies out the equations' classes. A term is kept as the powers of the hyperplanes that it lacks to be a point.
    """
    configuration = np.asarray(configuration, dtype=np.int64).reshape(len(factors), -1)
    dimension = sum(factors) - configuration.shape[1]
    columns = sorted(configuration.T.tolist(), reverse=True)  # so that the first rows are soon done with
    terms = {tuple(factors): 1}
    for position, column in enumerate(columns):
        done = [row for row in range(len(factors)) if not any(later[row] for later in columns[position + 1 :])]
        degrees = [(row, degree) for row, degree in enumerate(column) if degree]
        product: dict[tuple[int, ...], int] = defaultdict(int)
        for lacking, coefficient in terms.items():
            for row, degree in degrees:
                if lacking[row]:
                    product[(*lacking[:row], lacking[row] - 1, *lacking[row + 1 :])] += coefficient * degree
        terms = {lacking: c for lacking, c in product.items() if sum(map(lacking.__getitem__, done)) <= dimension}
        if len(terms) > MAX_TERMS:
            raise InputError(f"the configuration is too large: its class passes the limit of {MAX_TERMS:,} terms")
    numbers = {tuple(row for row, power in enumerate(lack) for _ in range(power)): c for lack, c in terms.items()}
    return IntersectionForm(dimension, numbers, np.add(factors, 1), configuration.T, tuple(range(len(factors))))


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    if total == 0:
        yield ()
    for part in range(min(total, largest), 0, -1):
        yield from ((part, *rest) for rest in _partitions(total - part, part))
