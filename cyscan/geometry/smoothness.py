"""Singularities that a hypersurface has whatever its coefficients: those that its set of monomials forces."""

import itertools
import math

import numpy as np

from cyscan.arrays import Ints
from cyscan.errors import InputError
from cyscan.geometry.toric import ToricVariety


def check_monomials(ambient: ToricVariety, exponents: Ints) -> None:
    """Raise unless generic coefficients on these monomials give a smooth hypersurface, torus orbit by torus orbit."""
    orbifold = ambient.dual_bases[1].max() > 1
    for face in faces_of(ambient):
        order = exponents[:, face].sum(1)
        surviving = (order == 0).sum()
        if surviving == 1:  # a monomial has no zero on the orbit
            continue
        place = " = ".join(f"x{i}" for i in face) + " = 0"
        if orbifold and orbifold_order(ambient.rays[list(face)]) > 1:
            raise InputError(
                f"the hypersurface meets the ambient singularity at {place}; "
                "give the polytope or the weights instead, and the fan is refined to resolve it"
            )
        if surviving == 0:
            derivatives = [rows for i in face if len(rows := exponents[(order == 1) & (exponents[:, i] == 1)])]
            if len(face) == 1 or _have_common_zero(derivatives):
                raise InputError(f"with these monomials the hypersurface is singular on {place}, for any coefficients")


def faces_of(ambient: ToricVariety) -> list[tuple[int, ...]]:
    """Every cone of the fan, smallest first."""
    sizes = range(1, ambient.dimension + 1)
    faces = {face for cone in ambient.cones.tolist() for size in sizes for face in itertools.combinations(cone, size)}
    return sorted(faces, key=lambda face: (len(face), face))


def orbifold_order(rays: Ints) -> int:
    """The order of the orbifold group of a cone."""
    columns = itertools.combinations(range(rays.shape[1]), len(rays))
    return math.gcd(*(round(np.linalg.det(rays[:, chosen])) for chosen in columns))


def _have_common_zero(supports: list[Ints]) -> bool:
    """Generic Laurent polynomials meet on the torus unless some k of them depend on fewer than k variables."""
    spans = [support - support[0] for support in supports]
    subsets = (subset for size in range(1, len(spans) + 1) for subset in itertools.combinations(spans, size))
    return all(np.linalg.matrix_rank(np.concatenate(subset)) >= len(subset) for subset in subsets)
