"""Group actions on a CICY, and the kind that searches give: those by monomial matrices of roots of unity.

A generator is a matrix g on the homogeneous coordinates and a matrix r on the equations, with p(g x) = r p(x). They act
on one list of symbols, the coordinates and then the equations. Rescaling each projective factor changes nothing, so
relations need hold only up to that.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.errors import InputError, located
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.fixed_loci import rows_of
from cyscan.quotients.groups import Multiplication, NamedGroup, multiplied_out, named_group, signature

MAX_LEVEL = 10_000

SINGULAR = "its matrix on the coordinates, or that on the polynomials, is not invertible"
UNFAITHFUL = "with it, an element that fixes every point acts on the polynomials, which forces one to vanish"


@dataclass(frozen=True, eq=False, repr=False)
class Action(ABC):
    """Generators of a finite group, acting on the coordinates and equations of a configuration.

    The constructors trust their arguments. `checked` and the readers of `action_files` do not.
    """

    configuration: Ints
    group: str

    @property
    def order(self) -> int:
        return named_group(self.group).order

    @cached_property
    def row_of(self) -> Ints:
        return rows_of(self.configuration)

    @cached_property
    def starts(self) -> Ints:
        """The first coordinate of each projective factor."""
        return np.searchsorted(self.row_of, np.arange(len(self.configuration)))

    @cached_property
    def weights(self) -> Ints:
        return weights_of(self.configuration)

    @property
    @abstractmethod
    def generators(self) -> int:
        """How many there are."""

    @property
    @abstractmethod
    def elements(self) -> Multiplication: ...

    def matrices(self) -> tuple[Complexes, Complexes]:
        """The generators in floating point: g (generators, coordinates, coordinates) and r likewise."""
        return self._halves(self._floats())

    def element_matrices(self) -> tuple[Complexes, Complexes]:
        """The same for every element, with the identity first. Their products close up to rescaling each factor."""
        generators = self._floats()
        return self._halves(np.array(self.elements.products(np.eye(generators.shape[1]), generators, np.matmul)))

    def to_json(self) -> dict[str, Any]:
        """An action file: a matrix per generator, whose entries are integers or text such as "rt[3]^2"."""
        g, r = self._halves(np.array(self._texts(), object))
        keys = {"configuration": self.configuration.tolist(), "group": self.group}
        return keys | {"coordinate_action": g.tolist(), "polynomial_action": r.tolist()}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.group} on {self.configuration.tolist()}>"

    def checked(self) -> Self:
        """Refuse generators that do not preserve the configuration, or do not generate the named group."""
        group = named_group(self.group)
        action = replace(self, configuration=threefold_configuration(self.configuration), group=group.name)
        if not self.generators:
            raise InputError("the action has no generator")
        sizes = [1]
        for index in range(self.generators):
            with located(f"generator {index + 1}"):
                action._check_degrees(*action._places(index))
                elements = action._subgroup(index + 1)
                _check_subgroup(elements, group)
                sizes.append(len(elements.words))
        if sizes[-1] < group.order:
            idle = [index for index in range(1, len(sizes)) if sizes[index] == sizes[index - 1]]
            cause = f"generator {idle[0]} adds no new element" if idle else f"generator {len(sizes) - 1} is the last"
            raise InputError(f"{cause}, and the group has order {sizes[-1]}, where {group.name} has {group.order}")
        abelian = (elements.table == elements.table.T).all()
        if abelian != group.abelian or signature(elements.table) not in (
            group.signatures or [signature(elements.table)]
        ):
            raise InputError(
                f"generator {self.generators} completes a group of order {group.order} that is not {group.name}: "
                f"it is {'' if abelian else 'not '}abelian, and has elements of order up to {elements.orders.max()}"
            )
        return action

    def _check_degrees(self, symbols: Ints, images: Ints) -> None:
        """From the places of an invertible generator's non-zero entries."""
        coordinates, count = symbols < len(self.row_of), len(self.row_of)
        sources, targets = self.row_of[symbols[coordinates]], self.row_of[images[coordinates]]
        rows = targets[np.unique(sources, return_index=True)[1]]
        if len(torn := sources[targets != rows[sources]]):
            raise InputError(f"it mixes coordinates of different projective factors into factor {torn[0] + 1}")
        columns, moved = self.configuration.T.tolist(), self.configuration[np.argsort(rows)].T.tolist()
        for j, image in zip(symbols[~coordinates] - count, images[~coordinates] - count):
            if moved[j] != columns[image]:
                raise InputError(
                    f"it does not preserve the configuration: it takes polynomial {j + 1} to one of degrees "
                    f"{moved[j]}, but polynomial {image + 1} has degrees {columns[image]}"
                )

    def _halves(self, matrices: Any) -> tuple[Any, Any]:
        count = len(self.row_of)
        return matrices[:, :count, :count], matrices[:, count:, count:]

    @abstractmethod
    def _floats(self) -> Complexes:
        """(generators, symbols, symbols)"""

    @abstractmethod
    def _texts(self) -> list[list[list[int | str]]]: ...

    @abstractmethod
    def _places(self, generator: int) -> tuple[Ints, ...]:
        """The rows and columns of its non-zero entries. An error if it is not invertible."""

    @abstractmethod
    def _subgroup(self, generators: int) -> Multiplication:
        """The group that the first few generators make. An error if it is too large or not faithful."""


@dataclass(frozen=True)
class Elements(Multiplication):
    images: Ints  # (order, symbols)
    phases: Ints


@dataclass(frozen=True, eq=False, repr=False)
class GroupAction(Action):
    """Row i of a generator has exp(2 pi i phases[i] / level) in column images[i], and zeros elsewhere."""

    images: Ints  # (generators, symbols)
    phases: Ints
    level: int

    @property
    def generators(self) -> int:
        return len(self.images)

    @cached_property
    def elements(self) -> Elements:
        return self._generated(self.generators)

    def reduced(self) -> Self:
        """The same action, with a 1 in the first row of each factor and the least level."""
        phases = self._rescaled(self.phases)
        common = math.gcd(self.level, *phases.ravel().tolist())
        return replace(self, phases=phases // common, level=self.level // common)

    def permuted(self, rows: Sequence[int], columns: Sequence[int]) -> Self:
        """The same action on configuration[rows][:, columns]."""
        old = relabelled_symbols(self.row_of, rows, columns)
        configuration = np.ascontiguousarray(self.configuration[np.ix_(rows, columns)])
        images = np.argsort(old)[self.images[:, old]]
        return replace(self, configuration=configuration, images=images, phases=self.phases[:, old])

    def checked(self) -> Self:
        if not 1 <= self.level <= MAX_LEVEL:
            raise InputError(f"the roots of unity have a common order of {self.level}, past the limit of {MAX_LEVEL}")
        return super().checked()

    def _floats(self) -> Complexes:
        roots: Any = np.exp(2j * np.pi * self.phases / self.level)
        return np.eye(self.images.shape[1])[self.images] * roots[..., None]

    def _texts(self) -> list[list[list[int | str]]]:
        return [exact_matrix(images, phases, self.level) for images, phases in zip(self.images, self.phases)]

    def _places(self, generator: int) -> tuple[Ints, ...]:
        images, symbols, count = self.images[generator], np.arange(self.weights.shape[1]), len(self.row_of)
        if sorted(images[:count]) + sorted(images[count:]) != symbols.tolist():
            raise InputError(SINGULAR)
        return symbols, images

    def _subgroup(self, generators: int) -> Elements:
        elements, count = self._generated(generators), len(self.row_of)
        on_points = np.hstack([elements.images[:, :count], elements.phases[:, :count]])
        if len(np.unique(on_points, axis=0)) < len(on_points):
            raise InputError(UNFAITHFUL)
        return elements

    def _rescaled(self, phases: Ints) -> Ints:
        return (phases - phases[..., self.starts] @ self.weights) % self.level

    def _generated(self, generators: int) -> Elements:
        def products(element: Ints) -> Ints:
            images, phases = element
            moved = self.images[:generators, images], self._rescaled(phases + self.phases[:generators, images])
            return np.stack(moved, axis=1)

        symbols = np.arange(self.images.shape[1])
        group, found = multiplied_out(np.stack([symbols, 0 * symbols]), products, self.order, self.group)
        return Elements(group.words, group.steps, *np.stack(found, axis=1))


def _check_subgroup(elements: Multiplication, group: NamedGroup) -> None:
    if group.order % (size := len(elements.words)):
        raise InputError(f"with it the group has order {size}, which does not divide the {group.order} of {group.name}")
    if group.abelian and (elements.table != elements.table.T).any():
        raise InputError(f"it does not commute with the generators before it, but {group.name} is abelian")
    allowed = {order for counts in group.signatures or () for order, _, _ in counts}
    if allowed and (extra := set(elements.orders.tolist()) - allowed):
        raise InputError(f"with it the group has an element of order {max(extra)}, and {group.name} has none")


def weights_of(configuration: Ints) -> Ints:
    """The degree of each symbol in each factor: (factors, symbols)."""
    return np.hstack([np.eye(len(configuration), dtype=np.int64)[:, rows_of(configuration)], configuration])


def relabelled_symbols(row_of: Ints, rows: Any, columns: Any) -> Ints:
    """The old number of each symbol, once the rows and columns are put in the given order."""
    return np.concatenate([np.argsort(np.argsort(rows)[row_of], kind="stable"), len(row_of) + np.asarray(columns)])


def root_text(phase: int, level: int) -> int | str:
    """exp(2 pi i phase / level), in the notation of Braun's list.

    >>> [root_text(phase, 6) for phase in range(5)]
    [1, 'rt[6]', 'rt[3]', -1, 'rt[3]^2']
    """
    power, order = Fraction(int(phase) % level, level).as_integer_ratio()
    return (1, -1)[power] if order <= 2 else f"rt[{order}]" + f"^{power}" * (power > 1)


def exact_matrix(images: Ints, phases: Ints, level: int) -> list[list[int | str]]:
    size = len(images)
    return [[0] * j + [root_text(phase, level)] + [0] * (size - 1 - j) for j, phase in zip(images.tolist(), phases)]
