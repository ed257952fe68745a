"""Line bundles O(k), with c1 = sum k_a J_a: their exact slopes, and where those vanish."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.kahler import tidied

if TYPE_CHECKING:
    from cyscan.geometry.calabi_yau import CalabiYau

MAX_CHARGE = 10**6
SLOPE_TOLERANCE = 1e-3  # of the terms that cancel: moduli typed to three decimals pass
MIN_CURVE = 1e-6  # of its volume at the tip; a smaller curve is on the wall
STARTS = 8


def checked_bundles(manifold: "CalabiYau", bundles: Any) -> Ints:
    """One bundle or several, as (bundles, basis)."""
    try:
        k = np.array(bundles, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError(f"line bundles are lists of integers, all of one length, not {bundles!r:.80}") from None
    if k.ndim != 2 or not (k == np.rint(k)).all() or (np.abs(k) > MAX_CHARGE).any():
        raise InputError(f"a line bundle is a list of integers up to {MAX_CHARGE:,} in size, not {bundles!r:.80}")
    if k.shape[1] != (count := len(manifold.ambient.basis)):
        raise OutOfScope(
            f"a line bundle needs {count} integer{'s' * (count > 1)}, one per basis divisor, not {k.shape[1]}"
        )
    return k.astype(np.int64)


def bundle_name(k: Ints) -> str:
    return f"O({', '.join(map(str, k))})"


def basis_slopes(manifold: "CalabiYau", t: Floats) -> Floats:
    """The integral of J^(n-1) J_a for each basis divisor. The slope of O(k) is its product with k."""
    return manifold.intersections.degree_and_slopes(t)[1].take(manifold.intersections.basis)


def check_zero_slope(manifold: "CalabiYau", t: Floats, k: Ints) -> None:
    """A Hermitian Yang-Mills connection exists exactly where this passes."""
    terms = k * basis_slopes(manifold, t)
    if not terms.any():
        raise OutOfScope(f"{bundle_name(k)} is trivial on the manifold, and its flat connection needs no solving")
    if abs(terms.sum()) > SLOPE_TOLERANCE * np.abs(terms).sum():
        raise OutOfScope(
            f"{bundle_name(k)} has slope {terms.sum():.6g} at t = {np.round(t, 6).tolist()}, "
            "and a Hermitian Yang-Mills connection needs slope zero"
        )


def slope_zero_class(manifold: "CalabiYau", bundles: Any, length: float | None = None) -> Floats:
    """A class in the ambient Kahler cone at which all the bundles have slope zero.

    Where there are many, it is a local maximum of the smallest curve's volume relative to the tip's. It is scaled to
    the tip's volume, or to |t| = `length`.

    >>> from cyscan.geometry.calabi_yau import CalabiYau
    >>> slope_zero_class(CalabiYau.from_configuration([[3], [3]]), [1, -2], length=2).round(3).tolist()
    [0.687, 1.878]
    """
    from scipy.linalg import orth
    from scipy.optimize import minimize

    if length is not None and not 0 < length < np.inf:
        raise InputError(f"the length must be a positive number, not {length}")
    k, cone, form = checked_bundles(manifold, bundles), manifold.kahler_cone, manifold.intersections
    tip, block = cone.tip, np.ix_(form.basis, form.basis)
    curves, rows = cone.walls / (cone.walls @ tip)[:, None], orth(k.T).T / np.abs(basis_slopes(manifold, tip)).max()

    def equalities(t: Floats) -> Floats:
        return np.r_[rows @ form.contract(t, 1).take(form.basis), curves.mean(0) @ t - 1]

    def jacobian(t: Floats) -> Floats:
        return np.vstack([(manifold.dimension - 1) * rows @ form.contract(t, 2)[block], curves.mean(0)])

    # The unknowns are t and a floor under the curves.
    floors, up = np.c_[curves, -np.ones(len(curves))], np.eye(len(tip) + 1)[-1]
    constraints = [
        {"type": "ineq", "fun": lambda v: floors @ v, "jac": lambda v: floors},
        {
            "type": "eq",
            "fun": lambda v: equalities(v[:-1]),
            "jac": lambda v: np.pad(jacobian(v[:-1]), [(0, 0), (0, 1)]),
        },
    ]
    rng = np.random.default_rng(0)
    for attempt in range(STARTS * (len(rows) < len(tip))):
        step = rng.normal(size=len(tip))
        start = np.r_[tip + 0.9 * bool(attempt) * step / np.abs(curves @ step).max(), 0]
        t = minimize(lambda v: (-v[-1], -up), start, jac=True, method="SLSQP", constraints=constraints).x[:-1]
        if not np.abs(equalities(t)).max() < 1e-4:
            continue
        for _ in range(30):  # enough to reach a wall, where a root can be double
            t = t - np.linalg.lstsq(jacobian(t), equalities(t))[0]
        if np.abs(equalities(t)).max() < 1e-12 and (curves @ t).min() > MIN_CURVE:
            to_volume = (manifold.volume(tip) / manifold.volume(t)) ** (1 / manifold.dimension)
            return tidied(t * (length / np.linalg.norm(t) if length else to_volume))
    names = " and ".join(map(bundle_name, k))
    raise OutOfScope(f"found no class in the ambient Kahler cone that gives {names} slope zero")
