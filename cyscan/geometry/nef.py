"""Line bundles that generate the ambient nef cone, and the Fubini-Study forms of their sections.

This is section 2.5 of Larfors, Lukas, Ruehle and Schneider, arXiv:2205.13408.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import OutOfScope
from cyscan.geometry.kahler import KahlerCone
from cyscan.geometry.polytopes import box_points
from cyscan.geometry.smoothness import faces_of, orbifold_order
from cyscan.geometry.toric import ToricVariety

MAX_RANK = 8  # of the Picard group of a fan
MAX_BUNDLES = 24
MAX_SECTIONS = 1500


@dataclass(frozen=True, eq=False)
class NefBundles:
    """Bundle a has the class `classes[a]` in the basis, and the monomials `exponents[blocks[a]]` as its sections."""

    classes: Floats
    exponents: Ints
    blocks: tuple[slice, ...]

    @classmethod
    def of(cls, ambient: ToricVariety) -> Self:
        """The least Cartier multiples of the cone's generators.

        Where those fail to embed the smooth part, so that their metric would be degenerate, an ample bundle joins them.
        """
        if ambient.factors is not None:
            unit = np.eye(ambient.coordinates, dtype=np.int64)
            return cls._from_sections(ambient, [unit[row > 0] for row in ambient.charges])
        divisors = [cartier_divisor(ambient, ray) for ray in _nef_rays(ambient)]
        generators, ample = [monomial_sections(ambient, divisor) for divisor in divisors], list[Ints]()
        for multiple in itertools.count(1):
            bundles = cls._from_sections(ambient, generators + ample)
            if len(bundles.exponents) > MAX_SECTIONS:
                raise OutOfScope(f"the nef cone's generators have more than the limit of {MAX_SECTIONS} sections")
            if bundles._embed(ambient):
                break
            ample = [monomial_sections(ambient, multiple * np.sum(divisors, axis=0))]
        return bundles

    @classmethod
    def _from_sections(cls, ambient: ToricVariety, sections: list[Ints]) -> Self:
        blocks = itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *map(len, sections)]).tolist()))
        return cls(np.array([ambient.charges @ rows[0] for rows in sections]), np.concatenate(sections), tuple(blocks))

    def _embed(self, ambient: ToricVariety) -> bool:
        """Near each smooth torus orbit, each coordinate that vanishes there must be the ratio of two sections."""
        for face in faces_of(ambient):
            on_face = self.exponents[:, face]
            if not on_face[on_face.sum(1) == 1].any(0).all() and orbifold_order(ambient.rays[list(face)]) == 1:
                return False
        return True

    def values(self, x: Complexes) -> Complexes:
        """The monomials (points, sections), at points with no zero coordinate."""
        linear = self.exponents.sum(1).max() == 1
        return x[:, self.exponents.argmax(1)] if linear else np.exp(np.log(x) @ self.exponents.T)

    def metric(self, x: Complexes, vectors: Complexes, t: Floats, bases: list[Complexes] | None = None) -> Complexes:
        """sum_a t[a] d dbar log |bases[a] @ sections|^2 on the vectors (points, k, coordinates)."""
        values = self.values(x)[:, None]
        jets = np.concatenate(
            [
                values,
                values
                * ((vectors / x[:, None]).reshape(-1, x.shape[1]) @ self.exponents.T).reshape(*vectors.shape[:2], -1),
            ],
            axis=1,
        )
        for block, basis, size in zip(self.blocks, bases or itertools.repeat(None), t):
            s = jets[:, :, block] if basis is None else np.tensordot(jets[:, :, block], basis, (2, 1))
            s = s / np.linalg.norm(s[:, 0], axis=1)[:, None, None]
            jets[:, 1:, block] = math.sqrt(size) * (
                s[:, 1:] - np.einsum("pkm,pm->pk", s[:, 1:], s[:, 0].conj())[:, :, None] * s[:, :1]
            )
        return np.einsum("pam,pbm->pab", jets[:, 1:], jets[:, 1:].conj())

    def decomposed(self, t: Floats) -> Floats:
        """Positive coefficients of the bundles that add up to t. Where there is a choice, the least is made largest."""
        from scipy.optimize import linprog

        count, scale = len(self.classes), np.abs(t).max()
        if count == len(t):
            return np.linalg.solve(self.classes.T, t)
        found = linprog([0] * count + [-1], A_eq=np.c_[self.classes.T, self.classes.sum(0)], b_eq=t / scale).x
        return scale * (found[:-1] + found[-1])


def _nef_rays(ambient: ToricVariety) -> list[list[int]]:
    """Each edge of the cone lies on all but one of a basis of walls."""
    walls, rank = KahlerCone(ambient).walls, len(ambient.basis)
    if rank > MAX_RANK or math.comb(len(walls), rank - 1) > 1_000_000:
        raise OutOfScope("the ambient Kahler cone is too large to list its generators")
    chosen = np.array(list(itertools.combinations(range(len(walls)), rank - 1)), np.int64).reshape(
        -1 if rank > 1 else 1, rank - 1
    )
    minors = [(-1) ** a * np.linalg.det(np.delete(walls, a, axis=1)[chosen]) for a in range(rank)]
    edges = np.rint(minors).astype(np.int64).T
    edges = np.concatenate([edges, -edges])
    edges = edges[(edges @ walls.T >= 0).all(1) & edges.any(1)]
    edges = np.unique(edges // np.gcd.reduce(edges, axis=1, keepdims=True), axis=0)
    if len(edges) > MAX_BUNDLES:
        raise OutOfScope(f"the ambient Kahler cone has more than the limit of {MAX_BUNDLES} generators")
    return edges.tolist()


def cartier_divisor(ambient: ToricVariety, moduli: list[int]) -> Ints:
    """The least multiple of a class whose polytope has lattice vertices, as a divisor with a vertex at the origin."""
    divisor = np.zeros(ambient.coordinates, np.int64)
    divisor[list(ambient.basis)] = moduli
    duals, volumes = ambient.dual_bases
    denominator = int(np.lcm.reduce(volumes))
    vertices = -np.einsum("cab,cb->ca", duals, divisor[ambient.cones]) * (denominator // volumes)[:, None]
    return (denominator * divisor + ambient.rays @ vertices[0]) // np.gcd.reduce((vertices - vertices[0]).ravel())


def monomial_sections(ambient: ToricVariety, divisor: Ints) -> Ints:
    duals, volumes = ambient.dual_bases
    vertices = -np.einsum("cab,cb->ca", duals, divisor[ambient.cones]) // volumes[:, None]
    return box_points(ambient.rays, divisor, vertices.min(0), vertices.max(0)) @ ambient.rays.T + divisor
