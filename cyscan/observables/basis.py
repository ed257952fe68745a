"""Functions on X to expand in: the paper's s conj(r) / K (equation 42), on any toric ambient space."""

import heapq
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.quotient import Functions, Quotient
from cyscan.metrics.symmetries import phase_charges
from cyscan.metrics.tuning import tuning_points

CONDITION = 1e-6  # of a Gram matrix summed in single precision: smaller directions are rounding


@dataclass(frozen=True, eq=False)
class Basis:
    """Re and Im of the gauge-invariant monomials x^a conj(x)^b, smoothest first, after the phi model's own inputs.

    Those inputs include the norms of the equations' derivatives, which vary fast where the metric does. On a product of
    projective spaces the monomials span whole eigenspaces of the ambient Laplacian. The constant is left out.
    """

    inputs: Inputs
    monomials: Functions
    order: Ints  # of the monomials' functions, by energy
    affine: Floats  # centres and scales them
    characters: Ints  # (functions, coordinates): a - b, or its like for an input

    @classmethod
    def of(cls, quotient: Quotient, size: int) -> Self:
        """With at most `size` monomials."""
        z = tuning_points(quotient.manifold).z
        inputs, functions = Inputs.calibrated(quotient, z), Functions(quotient)
        energies: tuple[list[float], list[float]] = [], []
        for energy, a, b in _smoothest(quotient, inputs.characters, size):
            if real := (a == b).all():
                functions.norms.append({functions.monomial(a): 1.0})
            else:
                functions.pairs.append((functions.monomial(a), functions.monomial(b), -1))
            energies[not real].extend([energy] * (2 - real))
        values = functions.jets(z[:256])[1][:, 0]
        affine = np.stack([values.mean(0), 1 / values.std(0)])
        characters = np.vstack([_characters(functions), _characters(inputs.functions)])
        return cls(inputs, functions, np.argsort(energies[0] + energies[1], kind="stable"), affine, characters)

    def __len__(self) -> int:
        return len(self.inputs.functions) + len(self.monomials)

    @property
    def ranks(self) -> Ints:
        """Each function's place in the order of smoothness, in which the inputs come first."""
        return np.r_[len(self.inputs.functions) + np.argsort(self.order), np.arange(len(self.inputs.functions))]

    def sectors(self) -> Ints:
        """A number for each function. By the phase rotations that preserve X, different numbers are orthogonal."""
        manifold = self.monomials.quotient.manifold
        return phase_charges(manifold, np.vstack([self.characters, -self.characters])).reshape(2, -1).min(0)

    def jets(self, z: Complexes, dtype: Any = np.float64) -> Floats:
        """(points, 1 + 2n + n^2, functions), in the frame of the quotient's chart."""
        own = self.inputs.room(len(z), dtype)
        jets = np.empty((*own.shape[:2], len(self)), dtype)
        self.inputs.evaluate(z, own)
        self.monomials.evaluate(z, jets, affine=self.affine)
        jets[:, :, len(self.monomials) :] = own[:, :, : len(self.inputs.functions)]
        return jets


def _characters(functions: Functions) -> Ints:
    exponents = functions.builder.exponents
    characters = np.zeros((len(functions), functions.gradients.shape[1]), np.int64)
    for k, (one, two, _) in enumerate(functions.pairs):
        characters[len(functions.norms) + 2 * k :][:2] = exponents(one)[0] - exponents(two)[0]
    return characters


def whitening(gram: Floats) -> Floats:
    """W with W^T gram W = 1, without the directions in which the functions are dependent."""
    scales = 1 / np.sqrt(np.maximum(np.diag(gram), CONDITION**2 * np.diag(gram).max()))
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    return scales[:, None] * vectors[:, values > CONDITION] / np.sqrt(values[values > CONDITION])


def _smoothest(quotient: Quotient, edges: Ints, size: int) -> list[tuple[float, Ints, Ints]]:
    """The energy and the exponents a, b of the monomials, one of each conjugate pair, in whole shells of one energy.

    A monomial is a character of the torus times a power of the moments |x_i|^2, of which the D-terms leave only some
    independent. If a set of d coordinates with equal charges has moments that add up to t, degree k in them and in
    their conjugates costs k (k + d - 1) / t.
    """
    ambient, typical = quotient.manifold.ambient, quotient.level_set.typical
    members = (ambient.classes[:, None] == np.unique(ambient.classes)).astype(float)
    offsets, sizes = np.maximum(members.sum(0) - 1, 1), typical @ members
    free: list[int] = []
    for i in np.argsort(-(sizes / (1 + offsets)) @ members.T, kind="stable").tolist():
        if np.linalg.matrix_rank(ambient.rays[[*free, i]]) > len(free):
            free.append(i)
    count = ambient.coordinates
    moves = np.vstack([np.pad([*edges, *-edges], [(0, 0), (0, count)]), np.eye(2 * count, dtype=int)[count:][free]])
    heap, found, used = [(0.0, (0,) * 2 * count)], [], -1
    seen = {heap[0][1]}
    while used <= size:
        energy, state = heapq.heappop(heap)
        character, powers = np.split(np.array(state), 2)
        used += 1
        if used and tuple(character) >= tuple(-character):
            found.append((energy, character.clip(0) + powers, (-character).clip(0) + powers))
        states = state + moves
        degrees = (np.abs(states[:, :count]) / 2 + states[:, count:]) @ members
        costs = np.round((degrees * (degrees + offsets)) @ (1 / sizes), 9)
        for cost, later in zip(costs.tolist(), map(tuple, states.tolist())):
            if later not in seen:
                seen.add(later)
                heapq.heappush(heap, (cost, later))
    return [monomial for monomial in found if monomial[0] < energy] or found[:-1]
