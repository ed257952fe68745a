"""Functions that say how X lies in the ambient space. Most of the Ricci-flat metric's fine structure follows them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.geometry.toric import ToricVariety
from cyscan.metrics.formulas import Formulas, Term
from cyscan.metrics.quotient import Functions, Quotient

MAX_GAUSS_PAIRS = 12
MAX_SECOND_CLASSES = 20
MAX_CUBIC_COORDINATES = 8  # for the invariant whose cost grows as their cube
MAX_TERMS = 40_000  # in the third derivatives of the equations; beyond it, second derivatives cost more than they give
SOFTNESS = 0.5  # a norm's floor, over its median
RIDGES = (0.05, 0.5)


@dataclass(frozen=True, eq=False)
class Shape:
    """With g = dp and Q = d dp: softened logarithms of their norms, the Gauss map g_i conj(g_j) / |g|^2, and invariants
    of the second fundamental form. For several equations, the Gram determinant of their gradients."""

    functions: list[int]
    characters: list[Ints]  # how each turns with the phases of the coordinates, up to sign

    @classmethod
    def of(cls, formulas: Formulas, quotient: Quotient, z: Complexes, symmetric: bool = False) -> Self:
        """The floors are set on the points z. If `symmetric`, the ridges do not tell the equations apart."""
        ambient, supports = quotient.manifold.ambient, [p.exponents for p in quotient.manifold.polynomials]
        single, unit = len(supports) == 1, np.eye(ambient.coordinates, dtype=np.int64)
        second = sum((np.count_nonzero(support, axis=1) ** 3).sum() for support in supports) / 6 <= MAX_TERMS
        axes = [np.flatnonzero(support.any(0)).tolist() for support in supports]
        pairs = [_pairs(support) if second else [] for support in supports]

        def norm(j: int, derivatives: Iterable[tuple[int, ...]]) -> int:
            terms = ((formulas.derivative(j, *by), 1 / (1 + len(by) - len(set(by)))) for by in derivatives)
            return formulas.form((section, section, weight) for section, weight in terms)

        gradients = [norm(j, [(i,) for i in own]) for j, own in enumerate(axes)]
        hessians = [norm(j, own) for j, own in enumerate(pairs) if own]
        norms = gradients + hessians
        for j, support in enumerate(supports):
            groups: dict[Any, list[tuple[int, ...]]] = defaultdict(list)
            for by in [(i,) for i in axes[j]] + pairs[j] * single:
                groups[len(by), *ambient.charges[:, by].sum(1)].append(by)
            few = sum(order == 2 for order, *_ in groups) <= MAX_SECOND_CLASSES
            norms += [norm(j, own) for key, own in groups.items() if (few or key[0] == 1) and _varies(support, own)]
        norms = list(dict.fromkeys(norms))
        with np.errstate(all="ignore"):
            medians = dict(zip(norms, np.median(Functions(quotient, formulas, norms).values(z), axis=0).tolist()))
        functions = [formulas.log(one, SOFTNESS * medians[one]) for one in norms]
        if not single:
            typical = np.array([medians[one] for one in gradients])
            typical[:] = np.exp(np.log(typical).mean()) if symmetric else typical
            functions += [formulas.determinant(ridge * typical) for ridge in RIDGES]
            return cls(functions, [0 * unit[0]] * len(functions))
        over_g = formulas.inverse(gradients[0], SOFTNESS * medians[gradients[0]])
        g = {i: formulas.derivative(0, i) for i in axes[0]}
        functions += [formulas.product(formulas.norm([section]), over_g) for section in g.values()]
        if hessians:
            over_q = formulas.inverse(hessians[0], SOFTNESS * medians[hessians[0]])
            functions += _bending(formulas, g, pairs[0], over_g, over_q)
        characters = [0 * unit[0]] * len(functions)
        for i, j in _gauss_pairs(ambient, axes[0]):
            functions += [formulas.product(part, over_g) for part in formulas.parts([(g[i], g[j], 1)])]
            characters += [unit[i] - unit[j]] * 2
        return cls(functions, characters)


def _pairs(support: Ints) -> list[tuple[int, ...]]:
    """The second derivatives that are not zero."""
    return list(map(tuple, np.argwhere(np.triu(support.T @ support - np.diag(support.sum(0)))).tolist()))


def _varies(support: Ints, derivatives: list[tuple[int, ...]]) -> bool:
    """Whether their norm is anything but a constant or one of the |x_i|^2."""
    lowered = (support - np.bincount(by, minlength=support.shape[1]) for by in derivatives)
    return any(rows.sum(1).max() > (len(rows) == 1) for rows in (rows[(rows >= 0).all(1)] for rows in lowered))


def _gauss_pairs(ambient: ToricVariety, axes: list[int]) -> list[tuple[int, int]]:
    """Equal charges are not enough for a pair: a fan's finite group can still tell the two coordinates apart."""
    unit = np.eye(ambient.coordinates, dtype=np.int64)
    alike = ((i, j) for i, j in itertools.combinations(axes, 2) if ambient.classes[i] == ambient.classes[j])
    return [(i, j) for i, j in alike if ambient.characters(unit[[i]] - unit[j])[1].all()][:MAX_GAUSS_PAIRS]


def _bending(formulas: Formulas, g: dict[int, int], pairs: list[Any], over_g: int, over_q: int) -> list[int]:
    """With v = Q conj(g): |v|^2, |v . conj(g)|^2 and |Q conj(Q)|^2, each over the norms that make it a pure number."""
    rows: dict[int, dict[int, int]] = defaultdict(dict)
    for i, j in pairs:
        rows[i][j] = rows[j][i] = formulas.derivative(0, i, j)
    v = {i: formulas.parts([(entry, g[j], 1) for j, entry in row.items()]) for i, row in rows.items()}
    along: list[Term] = [(rows[i][j], formulas.times([g[i], g[j]]), 2 - (i == j)) for i, j in pairs]
    found = [
        formulas.product(formulas.squares(itertools.chain(*v.values())), over_g, over_q),
        formulas.product(formulas.squares(formulas.parts(along)), over_g, over_g, over_q),
    ]
    if len(rows) <= MAX_CUBIC_COORDINATES:
        squares: list[Term] = []
        for i, j in itertools.combinations_with_replacement(rows, 2):
            if terms := [(rows[i][k], rows[j][k], 1) for k in rows[i] if k in rows[j]]:
                squares += [(part, part, 2 - (i == j)) for part in formulas.parts(terms)[: 2 - (i == j)]]
        found.append(formulas.product(formulas.products(squares), over_q, over_q))
    return found
