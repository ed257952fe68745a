"""Invariants of a threefold that no choice of basis changes."""

import itertools
import math
from functools import cache

import numpy as np
from flint import fmpz_mat

from cyscan.arrays import Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import digest

MODULI = (2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 25, 27)
MAX_RESIDUES = 2500
MAX_DENSE_H11 = 11


def fundamental_group_order(manifold: CalabiYau) -> int | None:
    """A CICY is simply connected unless it has a torus as a factor, and so is a K3 surface.

    For a toric hypersurface it is the index of the lattice spanned by the rays whose divisors meet X (Batyrev and
    Kreuzer, math/0505432). None on products.
    """
    if manifold.configuration is not None or manifold.dimension == 2:
        return None if manifold.h11 is None else 1
    meeting = sorted({generator for key in manifold.intersections.numbers for generator in key})
    triangular = fmpz_mat(manifold.ambient.rays[meeting].tolist()).hnf()
    return int(math.prod(triangular[k, k] for k in range(manifold.ambient.dimension))) or None


def fingerprint(manifold: CalabiYau) -> str | None:
    """Equal for threefolds with the same Hodge numbers, cubic form and c2 in some bases: Wall's data.

    It hashes the greatest common divisors of c2.x, x^3, x^2 y and x y z over all classes, and for small h11 how often
    each pair (x^3, c2.x) occurs modulo small numbers. Different threefolds can share it. Where the ambient divisors do
    not span H^{1,1} it has the Hodge numbers alone, and matches only others of that kind.
    """
    if manifold.dimension != 3 or manifold.h11 is None:
        return None
    parts: list[object] = [manifold.h11, manifold.h21, fundamental_group_order(manifold)]
    if manifold.favourable:
        form = manifold.intersections
        by_distinct = {count: [v for key, v in form.numbers.items() if len(set(key)) == count] for count in (1, 2, 3)}
        pairs = {key[::2] for key in form.numbers if len(set(key)) == 2}
        mixed = [
            3 * (form.numbers.get((a, a, b), 0) + s * form.numbers.get((a, b, b), 0)) for a, b in pairs for s in (1, -1)
        ]
        cubes, squares, triples = (math.gcd(*by_distinct[count]) for count in (1, 2, 3))
        parts += [math.gcd(*form.c2.tolist()), math.gcd(cubes, *mixed, 6 * triples)]
        parts += [math.gcd(cubes, squares, 2 * triples), math.gcd(cubes, squares, triples)]
        if manifold.h11 <= MAX_DENSE_H11:
            parts += _residue_counts(*_in_lattice_basis(manifold, manifold.h11))
    return digest(parts)[:16]


def _in_lattice_basis(manifold: CalabiYau, h11: int) -> tuple[Ints, Ints]:
    """The cubic form and c2 in a basis of the lattice that the ambient divisors span on X."""
    form, ambient = manifold.intersections, manifold.ambient
    cubic, basis = np.rint(form.contract(np.ones(len(form.basis)), 3)).astype(np.int64), list(form.basis)
    if len(basis) == h11 and not (ambient.charges % 1).any():
        return cubic[np.ix_(basis, basis, basis)], form.c2[basis]
    _, transform = fmpz_mat(cubic.reshape(len(cubic), -1).tolist()).hnf(True)
    rows, exact = (
        np.array([[int(entry) for entry in row] for row in transform.tolist()[:h11]], object),
        cubic.astype(object),
    )
    for _ in range(3):
        exact = np.tensordot(exact, rows, (0, 1))
    period = math.lcm(*MODULI)
    return (exact % period).astype(np.int64), (rows @ form.c2.astype(object) % period).astype(np.int64)


def _residue_counts(cubic: Ints, c2: Ints) -> list[object]:
    counts: list[object] = []
    for modulus in (m for m in MODULI if m ** len(c2) <= MAX_RESIDUES):
        x = _residues(modulus, len(c2))
        cubes = np.einsum(
            "pab,pa,pb->p", (x @ (cubic % modulus).reshape(len(c2), -1)).reshape(-1, len(c2), len(c2)), x, x
        )
        pairs = cubes.astype(np.int64) % modulus * modulus + (x @ (c2 % modulus)).astype(np.int64) % modulus
        counts.append(np.bincount(pairs))
    return counts


@cache
def _residues(modulus: int, rank: int) -> np.ndarray:
    return np.array(list(itertools.product(range(modulus), repeat=rank)), float)
