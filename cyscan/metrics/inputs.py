"""The network's inputs. Each is a function on all of X, so phi is one too, and the Kahler class is exact."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.kernels import SINGLES
from cyscan.metrics import monomials
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.quotient import Chart, Functions, Quotient
from cyscan.metrics.shape import Shape
from cyscan.metrics.symmetries import Group

MIN_CHARACTERS, MIXED_CHARACTERS = 10, 16  # the second come on top where there are several Kahler moduli
INVARIANTS = 95
MAX_MONOMIALS, MAX_TERMS = 3000, 3000  # that are looked at for invariants, and in their sums
MIN_NEW = 0.02  # the share of an invariant that the earlier ones must leave unexplained
SPREAD = 0.4
SPIKE = 200  # an input is faded out if its largest squared Hessian is over so many times the mean


@dataclass(frozen=True, eq=False)
class Inputs:
    """The |x_i|^2, the `Shape` of X and gauge-invariant monomials; or, under a group, invariants made of those.

    They are centred and scaled, then padded with zeros to whole registers. The last input is 1, and before it come
    the `constants`, which tell a network that serves a whole region of moduli where in it this is.
    """

    functions: Functions
    affine: Floats
    constants: tuple[float, ...] = ()
    characters: Any = None  # how each function turns with the phases of the coordinates, up to sign; not stored

    @classmethod
    def calibrated(cls, quotient: Quotient, z: Complexes, group: Group | None = None, constants: int = 0) -> Self:
        """Choose the inputs, and set their floors and scales on some points."""
        formulas, none = Formulas(), np.zeros(z.shape[1], np.int64)
        shape = Shape.of(formulas, quotient, z, group is not None)
        outputs = {formulas.norm([formulas.coordinate(i)]): none for i in range(z.shape[1])}
        outputs |= dict(zip(shape.functions, shape.characters))
        if group is not None:
            fixed = [one for one, character in outputs.items() if not group.remainders(character[None]).any()]
            invariants = _invariants(Functions(quotient, formulas, fixed), group, z, INVARIANTS - constants)
            outputs = dict.fromkeys(invariants, none)
        else:
            for character in _characters(quotient, len(outputs) + constants):
                left, right = (formulas.monomial(part.clip(0).tolist()) for part in (character, -character))
                outputs |= dict.fromkeys(formulas.parts([(left, right, 1)]), character)
        functions = Functions(quotient, formulas, list(outputs))
        _, jets = functions.jets(z)
        squares = np.square(jets[:, 1 + 2 * quotient.manifold.dimension :]).mean(1)
        bending = np.sqrt(squares.mean(0))
        varies = bending > 1e-9 * np.abs(jets[:, 0]).max(0) + 1e-100
        scales = np.divide(SPREAD, bending, out=np.zeros_like(bending), where=varies)
        scales[varies] /= np.maximum(1, squares.max(0)[varies] / bending[varies] ** 2 / SPIKE) ** 3
        affine = np.stack([jets[:, 0].mean(0), scales])
        return cls(functions, affine, (0.0,) * constants, np.array(list(outputs.values())))

    @classmethod
    def restored(cls, quotient: Quotient, arrays: Any) -> Self:
        functions = Functions(quotient, Formulas.unpacked(arrays["formulas"]), arrays["outputs"].tolist())
        return cls(functions, arrays["affine"], tuple(arrays["constants"][1:].tolist()))

    def arrays(self) -> dict[str, Any]:
        packed = self.functions.formulas.packed(self.functions.outputs)
        return packed | {"affine": self.affine, "constants": np.array([1, *self.constants], float)}

    def carried(self, quotient: Quotient, constants: Any = ()) -> "Inputs":
        """The same formulas at another point of moduli space."""
        functions = Functions(quotient, self.functions.formulas, self.functions.outputs)
        return Inputs(functions, self.affine, tuple(constants))

    def __len__(self) -> int:
        return ((len(self.functions) + len(self.constants)) // SINGLES + 1) * SINGLES

    def room(self, count: int, dtype: Any) -> Floats:
        """An array for the jets at `count` points."""
        return np.zeros((count, (self.functions.quotient.manifold.dimension + 1) ** 2, len(self)), dtype)

    def evaluate(self, z: Complexes, out: Floats, **wanted: Any) -> Chart:
        out[:, 0, -1 - len(self.constants) :] = *self.constants, 1
        return self.functions.evaluate(z, out, affine=self.affine, **wanted)


def steepness(jets: Floats) -> Floats:
    """The size of all the inputs' derivatives at each point. Where it is unusual, the network has to extrapolate."""
    derivatives = jets[:, 1:].reshape(len(jets), -1)
    return np.sqrt(np.vecdot(derivatives, derivatives))


def has_few_invariants(quotient: Quotient, group: Group) -> bool:
    """Whether the inputs can hold about all the invariants of second degree. With fewer they would lose sight of X."""
    return group.order > 1 and len(monomials.edges(quotient)) ** 2 <= 64 * group.order


def _characters(quotient: Quotient, others: int) -> Ints:
    """The edges of the moment polytope, then other short characters until the inputs fill whole registers."""
    ambient, edges = quotient.manifold.ambient, monomials.edges(quotient)
    more = monomials.with_sums(edges[: monomials.MAX_EDGES])
    needed = max(len(edges), MIN_CHARACTERS + MIXED_CHARACTERS * (len(ambient.basis) > 1))
    if ambient.factors is None:
        from flint import fmpz_mat

        more = np.concatenate([more, monomials.short_characters(quotient, ambient.rays.T)])
        spanned = abs(fmpz_mat(ambient.characters(edges)[0].tolist()).snf()[(ambient.dimension - 1,) * 2]) == 1
        needed += 0 if spanned else MIN_CHARACTERS  # the edges alone would see only a finite quotient of X
    slots = ((others + 2 * needed) // SINGLES + 1) * SINGLES - 1 - others
    rows = np.concatenate([edges, monomials.ranked(quotient, more)])
    return np.array(list(dict.fromkeys(map(tuple, rows.tolist())))[: slots // 2])


def _invariants(plain: Functions, group: Group, z: Complexes, count: int) -> list[int]:
    """Those of the plain functions that the group fixes, then the smoothest sums over its orbits that add something."""
    quotient, formulas, probe = plain.quotient, plain.formulas, z[:16]
    values, fixed = plain.values(probe), np.ones(len(plain), bool)
    for symmetry in group.generators:
        fixed &= np.abs(plain.values(symmetry(probe)) - values).max(0) <= 1e-9 * np.abs(values).max(0)
    candidates, orbits, terms = list(itertools.compress(plain.outputs, fixed)), monomials.Orbits(formulas, group), 0
    steps = monomials.short_characters(quotient, group.lattice)[: monomials.MAX_EDGES]
    for _, a, b in itertools.islice(monomials.smoothest(quotient, steps), 1, MAX_MONOMIALS):
        candidates += (sums := orbits.sums(a, b))
        terms += sum(len(formulas.nodes[form][1]) for form in sums)
        if len(candidates) > 2 * count or terms > MAX_TERMS:
            break
    candidates = list(dict.fromkeys(candidates))
    values = Functions(quotient, formulas, candidates).values(z)
    span, chosen = np.full((len(z), 1), len(z) ** -0.5), []
    for candidate, column in zip(candidates, values.T):
        new = column - span @ (span.T @ column)
        if np.linalg.norm(new) > MIN_NEW * np.linalg.norm(column - column.mean()) + 1e-9 * np.linalg.norm(column):
            span = np.c_[span, new / np.linalg.norm(new)]
            chosen.append(candidate)
    return chosen[:count]
