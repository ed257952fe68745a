"""The exact numbers of a manifold and of a Kahler class, under the names that tables use."""

import math
from typing import Any

import numpy as np

from cyscan.arrays import Floats
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.fingerprint import fingerprint, fundamental_group_order


def invariants(manifold: CalabiYau) -> dict[str, Any]:
    return {name: getattr(manifold, name) for name in ("dimension", "h11", "h21", "euler", "favourable")}


def topology(manifold: CalabiYau) -> dict[str, Any]:
    form, ambient = manifold.intersections, manifold.ambient
    c2 = form.c2[np.ix_(*[form.basis] * form.c2.ndim)]
    toric = manifold.configuration is None
    return {
        "product": manifold.product,
        "fundamental_group_order": fundamental_group_order(manifold),
        "fingerprint": fingerprint(manifold),
        "intersection_numbers": form.in_basis,
        "c2": np.ravel(c2).tolist(),
        "configuration": None if manifold.configuration is None else manifold.configuration.tolist(),
        "rays": ambient.rays.tolist() if toric else None,
        "cones": ambient.cones.tolist() if toric else None,
        "basis": list(ambient.basis),
        "mori_generators": manifold.kahler_cone.walls.astype(int).tolist(),
    }


def class_volume(manifold: CalabiYau, t: Floats) -> dict[str, Any]:
    return {"kahler_moduli": t.tolist(), "volume": manifold.volume(t)}


def cycle_volumes(manifold: CalabiYau, t: Floats) -> dict[str, Any]:
    """With the eigenvalues, in the stored basis, of the moduli metric -(1/4) d_a d_b log(volume)."""
    form, cone, n = manifold.intersections, manifold.kahler_cone, manifold.dimension
    hessian = form.contract(t, 2).take(form.basis, 0).take(form.basis, 1) / math.factorial(n - 2)
    degree, slopes = form.degree_and_slopes(t)
    volume, generators = degree / math.factorial(n), slopes / math.factorial(n - 1)
    divisors = generators.take(form.basis)
    prime_divisors = generators if manifold.configuration is None else divisors @ manifold.ambient.charges
    eigenvalues = np.linalg.eigvalsh(np.outer(divisors, divisors) / volume - hessian) / (4 * volume)
    return {
        "kahler_divisor": cone.divisor_of(t).tolist(),
        "divisor_volumes": divisors.tolist(),
        "prime_divisor_volumes": prime_divisors.tolist(),
        "curve_volumes": (cone.walls @ t).tolist(),
        "kahler_metric_eigenvalues": np.where(np.abs(eigenvalues) > 1e-14 * eigenvalues[-1], eigenvalues, 0).tolist(),
    }
