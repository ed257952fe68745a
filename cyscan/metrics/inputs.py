"""The network's inputs. Each is a function on all of X, so phi is one too, and the Kahler class is exact."""

import itertools
from collections import ChainMap, defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from flint import fmpz_mat

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.evaluation import ZERO
from cyscan.kernels import SINGLES
from cyscan.metrics.quotient import Chart, Functions, Quotient

MIN_CHARACTERS, MAX_EDGES = 14, 40
MAX_GAUSS_PAIRS = 12
MAX_SECOND_CLASSES = 20
MAX_TERMS = 40_000  # in the third derivatives of the equations; beyond it, second derivatives cost more than they give
SOFTNESS = 0.5
RIDGES = (0.05, 0.5)
SPREAD = 0.4


@dataclass(frozen=True, eq=False)
class Inputs:
    """The |x_i|^2, gauge-invariant monomials, softened logarithms of the norms of the equations' derivatives, and the
    Gauss map. They are centred and scaled, then padded with zeros to whole registers, and the last input is 1.
    """

    functions: Functions
    characters: Ints  # (count, coordinates): the input is x^(positive part) conj(x)^(negative part)
    floors: Floats
    ridges: Floats
    affine: Floats

    @classmethod
    def calibrated(cls, quotient: Quotient, z: Complexes) -> Self:
        """Choose the inputs, and set their floors and scales on some points."""
        functions, gradient_norms = _derivative_functions(quotient)
        characters = _characters(quotient, len(functions))
        _add_characters(functions, characters)
        n, coordinates = quotient.manifold.dimension, z.shape[1]
        floors = SOFTNESS * np.median(_values(functions, z)[:, : len(functions.norms)], axis=0)
        floors[:coordinates] = 0
        ridges = np.outer(RIDGES[: functions.determinants], floors[gradient_norms] / SOFTNESS)
        _, jets = functions.jets(z, floors=floors, ridges=ridges)
        bending = np.sqrt(np.square(jets[:, 1 + 2 * n :]).mean((0, 1)))
        scales = np.divide(SPREAD, bending, out=np.zeros_like(bending), where=bending > 1e-100)
        return cls(functions, characters, floors, ridges, np.stack([jets[:, 0].mean(0), scales]))

    @classmethod
    def restored(cls, quotient: Quotient, arrays: Any) -> Self:
        functions, _ = _derivative_functions(quotient)
        _add_characters(functions, arrays["characters"])
        return cls(functions, arrays["characters"], arrays["floors"], arrays["ridges"], arrays["affine"])

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("characters", "floors", "ridges", "affine")}

    def __len__(self) -> int:
        return (len(self.functions) // SINGLES + 1) * SINGLES

    def room(self, count: int, dtype: Any) -> Floats:
        """An array for the jets at `count` points."""
        jets = np.zeros((count, (self.functions.quotient.manifold.dimension + 1) ** 2, len(self)), dtype)
        jets[:, 0, -1] = 1
        return jets

    def evaluate(self, z: Complexes, out: Floats, **wanted: Any) -> Chart:
        return self.functions.evaluate(z, out, affine=self.affine, floors=self.floors, ridges=self.ridges, **wanted)


def _values(functions: Functions, z: Complexes) -> Floats:
    with np.errstate(all="ignore"):
        return functions.jets(z)[1][:, 0]


def _derivative_functions(quotient: Quotient) -> tuple[Functions, list[int]]:
    """The |x_i|^2 and everything made of the equations' derivatives; and which norms are those of whole gradients."""
    functions, ambient = Functions(quotient), quotient.manifold.ambient
    builder, classes, single = functions.builder, ambient.classes.tolist(), len(functions.equations) == 1
    functions.add_squares()
    third_terms = (
        sum((np.count_nonzero(exponents, axis=1) ** 3).sum() for exponents, _ in quotient.equations.polynomials) / 6
    )

    def add_norm(norm: dict[int, float]) -> None:
        if any(map(_varies, map(builder.exponents, norm))):
            functions.norms.append(norm)

    # Equal charges are not enough for a pair: a fan's finite group can still tell the two coordinates apart.
    gradient_norms, gauss, unit = [], [], np.eye(ambient.coordinates, dtype=np.int64)
    for gradient in functions.gradients.tolist():
        axes = [i for i, row in enumerate(gradient) if row != ZERO]
        gradient_norms.append(len(functions.norms))
        functions.norms.append({gradient[i]: 1.0 for i in axes})
        gauss += [
            (gradient[i], gradient[j], gradient_norms[-1])
            for i, j in itertools.combinations(axes, 2)
            if single and classes[i] == classes[j] and ambient.characters(unit[[i]] - unit[j])[1].all()
        ]
        if len({classes[i] for i in axes}) > 1:
            for kind in sorted({classes[i] for i in axes}):
                add_norm({gradient[i]: 1.0 for i in axes if classes[i] == kind})
        if third_terms <= MAX_TERMS:
            groups: dict[Any, dict[int, float]] = defaultdict(dict)
            for i, j in itertools.combinations_with_replacement(axes, 2):
                if (row := builder.derivative(gradient[i], j)) != ZERO:
                    groups[tuple(ambient.charges[:, i] + ambient.charges[:, j])][row] = 0.5 if i == j else 1.0
            several = single and len(groups) <= MAX_SECOND_CLASSES
            for norm in groups.values() if several else [dict(ChainMap(*groups.values()))]:
                add_norm(norm)
    functions.pairs = gauss[:MAX_GAUSS_PAIRS]
    functions.determinants = 0 if single else len(RIDGES)
    return functions, gradient_norms


def _varies(exponents: Ints) -> bool:
    """Whether a polynomial's norm is anything but a constant or one of the |x_i|^2."""
    return bool(exponents.sum(1).max() > (len(exponents) == 1))


def _add_characters(functions: Functions, characters: Ints) -> None:
    for character in characters:
        functions.pairs.append((functions.monomial(character.clip(0)), functions.monomial((-character).clip(0)), -1))


def _characters(quotient: Quotient, others: int) -> Ints:
    """The edges of the moment polytope, cheapest first, then other short characters until the inputs fill whole
    registers.

    The edges at a vertex are local coordinates there. A character's cost is how fast its monomial varies.
    """
    ambient, moments = quotient.manifold.ambient, quotient.level_set.typical
    rates = 1 / (moments * (1 + quotient.bend * moments))
    if ambient.factors is None:
        edges = ambient.dual_bases[0].transpose(0, 2, 1).reshape(-1, ambient.dimension)
        edges = edges // np.gcd.reduce(edges, axis=1, keepdims=True) @ ambient.rays.T
    else:
        unit, (first, second) = np.eye(ambient.coordinates, dtype=np.int64), np.triu_indices(ambient.coordinates, 1)
        edges = (unit[first] - unit[second])[ambient.classes[first] == ambient.classes[second]]

    def ranked(rows: Ints) -> list[tuple[int, ...]]:
        rows = rows[rows.any(1)]
        rows = np.unique(rows * np.sign(np.take_along_axis(rows, (rows != 0).argmax(1)[:, None], axis=1)), axis=0)
        costs = np.round(np.abs(rows) @ rates, 6)
        return list(map(tuple, rows[np.argsort(costs, kind="stable")].tolist()))

    chosen: list[tuple[int, ...]] = []
    for edge in ranked(edges):
        if len(chosen) < MAX_EDGES or np.linalg.matrix_rank([*chosen, edge]) > np.linalg.matrix_rank(chosen):
            chosen.append(edge)
    best = np.array(chosen[:MAX_EDGES])
    sums = np.concatenate([best[:, None] + best, best[:, None] - best]).reshape(-1, ambient.coordinates)
    needed = max(len(chosen), MIN_CHARACTERS)
    if ambient.factors is None:
        sums = np.concatenate([sums, _short_characters(ambient.rays, rates)])
        spanned = abs(fmpz_mat(ambient.characters(best)[0].tolist()).snf()[(ambient.dimension - 1,) * 2]) == 1
        needed += 0 if spanned else MIN_CHARACTERS  # the edges alone would see only a finite quotient of X
    slots = ((others + 2 * needed) // SINGLES + 1) * SINGLES - 1 - others
    return np.array(list(dict.fromkeys(chosen + ranked(sums)))[: slots // 2])


def _short_characters(rays: Ints, rates: Floats) -> Ints:
    """Small combinations of an LLL-reduced basis of the characters."""
    scales = np.ceil(100 * rates / rates.min()).astype(np.int64)
    basis = np.array([list(map(int, row)) for row in fmpz_mat((rays.T * scales).tolist()).lll().tolist()]) // scales
    return np.array(list(itertools.product(range(-2, 3), repeat=len(basis)))) @ basis
