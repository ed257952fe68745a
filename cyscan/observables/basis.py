"""Functions on X to expand in: the paper's s conj(r) / K (equation 42), on any toric ambient space."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.monomials import Orbits, edges, smoothest
from cyscan.metrics.quotient import Functions, Quotient
from cyscan.metrics.symmetries import Group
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
    affine: Floats  # centres and scales them
    characters: Ints  # (functions, coordinates): a - b, or its like for an input

    @classmethod
    def of(cls, quotient: Quotient, size: int, deck: Group | None = None) -> Self:
        """With at most `size` monomials, in whole shells of one energy; or of their sums over a `deck` group."""
        z, formulas = tuning_points(quotient.manifold).z, Formulas()
        inputs = Inputs.calibrated(quotient, z, deck)
        orbits, found = Orbits(formulas, deck or Group.listed(quotient.manifold)), []
        for energy, a, b in itertools.islice(smoothest(quotient, edges(quotient)), 1, None):
            found += [(energy, form, a - b) for form in orbits.sums(a, b)]
            if len(found) > size:
                break
        _, outputs, characters = zip(*[monomial for monomial in found if monomial[0] < energy] or found[:size])
        values = (functions := Functions(quotient, formulas, outputs)).values(z[:256])
        varies = values.std(0) > 1e-9 * np.abs(values).max(0)
        affine = np.stack([values.mean(0), np.divide(1, values.std(0), out=np.zeros(len(outputs)), where=varies)])
        return cls(inputs, functions, affine, np.vstack([characters, inputs.characters]))

    def __len__(self) -> int:
        return len(self.inputs.functions) + len(self.monomials)

    @property
    def ranks(self) -> Ints:
        """Each function's place in the order of smoothness, in which the inputs come first."""
        return np.roll(np.arange(len(self)), len(self.monomials))

    def sectors(self) -> Ints:
        """A number for each function. By the phase rotations that preserve X, different numbers are orthogonal."""
        rotations = Group.of_phases(self.monomials.quotient.manifold)
        return rotations.charges(np.vstack([self.characters, -self.characters])).reshape(2, -1).min(0)

    def jets(self, z: Complexes, dtype: Any = np.float64) -> Floats:
        """(points, 1 + 2n + n^2, functions), in the frame of the quotient's chart."""
        own = self.inputs.room(len(z), dtype)
        jets = np.empty((*own.shape[:2], len(self)), dtype)
        self.inputs.evaluate(z, own)
        self.monomials.evaluate(z, jets, affine=self.affine)
        jets[:, :, len(self.monomials) :] = own[:, :, : len(self.inputs.functions)]
        return jets


def whitening(gram: Floats) -> Floats:
    """W with W^T gram W = 1, without the directions in which the functions are dependent."""
    scales = 1 / np.sqrt(np.maximum(np.diag(gram), CONDITION**2 * np.diag(gram).max()))
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    return scales[:, None] * vectors[:, values > CONDITION] / np.sqrt(values[values > CONDITION])
