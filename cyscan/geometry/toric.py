"""Complete simplicial toric varieties: the ambient spaces."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.errors import InputError

MAX_COORDINATE = 10_000
MAX_RAYS = 1_000
MAX_CONES = 50_000
MAX_DIMENSION = 6  # of a fan that is given by its cones
MAX_PROJECTIVE_COORDINATES = 64


@dataclass(frozen=True, eq=False)
class ToricVariety:
    """Rays v_i, with a Cox coordinate x_i and a divisor D_i for each, and the cones that they span.

    A product of projective spaces lists its `factors` instead of its `fan`, which can have millions of cones.
    """

    rays: Ints  # (coordinates, dimension)
    basis: tuple[int, ...]  # the divisors J_a = D_basis[a] in which classes are written
    fan: Ints | None = None  # (cones, dimension), indices of rays
    factors: tuple[int, ...] | None = None

    @classmethod
    def projective(cls, factors: Sequence[int]) -> Self:
        """P^n1 x P^n2 x ..., with the hyperplane classes as its basis."""
        if not factors or min(factors) < 1:
            raise InputError(f"each projective factor needs a dimension of at least 1, not {list(factors)!s:.80}")
        if sum(factors) + len(factors) > MAX_PROJECTIVE_COORDINATES:
            raise InputError(f"the ambient space has more than the limit of {MAX_PROJECTIVE_COORDINATES} coordinates")
        unit = np.split(np.eye(sum(factors), dtype=np.int64), np.cumsum(factors)[:-1])
        rays = np.concatenate([np.vstack([block, -block.sum(0)]) for block in unit])
        last = np.cumsum(np.add(factors, 1)) - 1
        return cls(rays, tuple(last.tolist()), factors=tuple(int(n) for n in factors))

    @classmethod
    def from_fan(cls, rays: Any, cones: Any, basis: Sequence[int] | None = None) -> Self:
        """Check that the cones form a complete simplicial fan.

        The default basis is the complement of a cone of least volume: the earliest such complement.
        """
        rays, cones = lattice_vectors(rays, "rays"), lattice_vectors(cones, "cones")
        count, dimension = rays.shape
        if len(bad := np.flatnonzero(np.gcd.reduce(rays, axis=1) != 1)):
            raise InputError(f"ray {bad[0]}, {rays[bad[0]].tolist()}, is not a primitive lattice vector")
        if cones.shape[1] != dimension:
            raise InputError(f"each cone needs {dimension} rays, not {cones.shape[1]}: the fan must be simplicial")
        if cones.min() < 0 or cones.max() >= count:
            raise InputError(f"cones must number the rays from 0 to {count - 1}, not {cones.min()} to {cones.max()}")
        if unused := set(range(count)) - set(cones.flat):
            raise InputError(f"ray {min(unused)} is in no cone")
        cones = np.unique(np.sort(cones, axis=1), axis=0)
        volumes = np.abs(np.rint(np.linalg.det(rays[cones])))
        if volumes.min() == 0:
            raise InputError(f"the rays of cone {cones[volumes.argmin()].tolist()} are linearly dependent")
        if basis is None:
            basis = sorted(set(range(count)) - set(cones[volumes == volumes.min()][-1].tolist()))
        others = sorted(set(range(count)) - set(basis))
        if len(basis) != count - dimension or len(others) != dimension or round(np.linalg.det(rays[others])) == 0:
            raise InputError(f"the divisors {list(basis)!s:.80} are not a basis")
        variety = cls(rays, tuple(basis), fan=cones)
        variety.curves  # noqa: B018  (checks each wall)
        generic = np.sqrt(np.array([2, 3, 5, 7, 11, 13])[:dimension])
        if (generic @ variety.dual_bases[0] > 0).all(1).sum() != 1:
            raise InputError("the cones overlap, so they are not a fan")
        return variety

    @property
    def dimension(self) -> int:
        return self.rays.shape[1]

    @property
    def coordinates(self) -> int:
        return len(self.rays)

    @cached_property
    def cones(self) -> Ints:
        if self.fan is not None:
            return self.fan
        blocks = [np.flatnonzero(row).tolist() for row in self.charges]
        choices = itertools.product(*(itertools.combinations(block, len(block) - 1) for block in blocks))
        return np.array([sum(choice, ()) for choice in choices])

    @cached_property
    def charges(self) -> Floats:
        """Q, with D_i = sum_a Q[a, i] J_a. It is fractional only where no divisors form an integral basis."""
        basis = list(self.basis)
        others = sorted(set(range(self.coordinates)) - set(basis))
        volume = round(np.linalg.det(self.rays[others]))
        charges = np.zeros((len(basis), self.coordinates))
        charges[:, basis] = np.eye(len(basis))
        charges[:, others] = np.rint(-self.rays[basis] @ np.linalg.inv(self.rays[others]) * volume) / volume
        return charges + 0.0

    @cached_property
    def classes(self) -> Ints:
        """For each coordinate, the first one with the same charges."""
        return (self.charges[:, :, None] == self.charges[:, None]).all(0).argmax(0)

    @cached_property
    def dual_bases(self) -> tuple[Ints, Ints]:
        """Integer U (cones, dimension, dimension) and volumes, with rays[cone] @ U = volume * identity."""
        frames = self.rays[self.cones]
        volumes = np.abs(np.rint(np.linalg.det(frames))).astype(np.int64)
        duals = np.rint(np.linalg.inv(frames) * volumes[:, None, None]).astype(np.int64)
        if (frames @ duals != volumes[:, None, None] * np.eye(self.dimension, dtype=np.int64)).any():
            raise InputError("the rays are written in too skew a basis of the lattice; reduce it, for example by LLL")
        return duals, volumes

    @cached_property
    def curves(self) -> Ints:
        """Generators C of the Mori cone, as primitive rows C . D_i: one per class of wall, some redundant."""
        if self.factors is not None:
            return self.charges.astype(np.int64)
        walls = defaultdict(list)
        for index, cone in enumerate(self.cones.tolist()):
            for position, ray in enumerate(cone):
                walls[tuple(cone[:position] + cone[position + 1 :])].append((index, ray))
        for wall, sides in walls.items():
            if len(sides) != 2:
                raise InputError(f"the fan is not complete: its face {list(wall)} is in {len(sides)} cones, not 2")
        near, near_ray, _, far_ray = np.array(list(walls.values())).reshape(-1, 4).T
        duals, volumes = self.dual_bases
        rows = np.arange(len(walls))
        curves = np.zeros((len(walls), self.coordinates), np.int64)
        curves[rows[:, None], self.cones[near]] = -np.einsum("wa,wab->wb", self.rays[far_ray], duals[near])
        curves[rows, far_ray] = volumes[near]
        if (folded := curves[rows, near_ray] <= 0).any():
            raise InputError(f"the cones on the face {list(list(walls)[folded.argmax()])} overlap")
        curves //= np.gcd.reduce(curves, axis=1, keepdims=True)
        return np.array(sorted(set(map(tuple, curves.tolist()))))

    def characters(self, exponents: Ints) -> tuple[Ints, Any]:
        """The lattice vectors m with x^exponents = prod x_i^<m, v_i>, and which rows have one."""
        characters = np.rint(exponents @ np.linalg.pinv(self.rays).T).astype(np.int64)
        return characters, (characters @ self.rays.T == exponents).all(1)

    def to_json(self) -> dict[str, Any]:
        """The keys that give this space in a geometry file."""
        if self.factors is not None:
            return {"ambient": list(self.factors)}
        return {"rays": self.rays.tolist(), "cones": self.cones.tolist(), "basis": list(self.basis)}


def lattice_vectors(vectors: Any, what: str) -> Ints:
    """Rows of integers as an array, within the limits on size."""
    lengths = {len(vector) for vector in vectors}
    if len(lengths) != 1:
        raise InputError(f"the {what} must be lists of one length, not of lengths {sorted(lengths)}")
    if not 2 <= min(lengths) <= MAX_DIMENSION:
        raise InputError(f"the {what} must have 2 to {MAX_DIMENSION} entries each, not {min(lengths)}")
    if len(vectors) > (limit := MAX_CONES if what == "cones" else MAX_RAYS):
        raise InputError(f"{len(vectors)} {what} are more than the limit of {limit}")
    if max(abs(entry) for vector in vectors for entry in vector) > MAX_COORDINATE:
        raise InputError(f"the {what} have an entry above the limit of {MAX_COORDINATE} in size")
    return np.array(vectors, dtype=np.int64)
