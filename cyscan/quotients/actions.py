"""Group actions on a CICY, by monomial matrices of roots of unity.

A generator is a matrix g on the homogeneous coordinates and a matrix r on the equations, with p(g x) = r p(x). Both are
kept in one list of symbols, the coordinates and then the equations: row i has exp(2 pi i phases[i] / level) in column
images[i]. Rescaling each projective factor changes nothing, so relations need hold only up to that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.errors import InputError, located
from cyscan.geometry.canonical import as_matrix
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.fixed_loci import rows_of
from cyscan.quotients.groups import NamedGroup, element_orders, named_group, signature

MAX_LEVEL = 10_000


@dataclass(frozen=True)
class Elements:
    """All of a group, with the identity first. Element k is the product of the generators in words[k]."""

    images: Ints  # (order, symbols)
    phases: Ints
    words: list[tuple[int, ...]]
    table: Ints  # (order, order), of products

    @cached_property
    def orders(self) -> Ints:
        return element_orders(self.table)


@dataclass(frozen=True, eq=False, repr=False)
class GroupAction:
    """Generators of a finite group, acting on the coordinates and equations of a configuration.

    The constructor trusts its arguments. `checked` and the readers of `action_files` do not.
    """

    configuration: Ints
    group: str
    images: Ints  # (generators, symbols)
    phases: Ints
    level: int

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

    @cached_property
    def elements(self) -> Elements:
        return self._generated(len(self.images), self.order)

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

    def matrices(self) -> tuple[Complexes, Complexes]:
        """The generators in floating point: g (generators, coordinates, coordinates) and r likewise."""
        return self._floats(self.images, self.phases)

    def element_matrices(self) -> tuple[Complexes, Complexes]:
        """The same for every element, with the identity first. Their products close up to rescaling each factor."""
        return self._floats(self.elements.images, self.elements.phases)

    def _floats(self, images: Ints, phases: Ints) -> tuple[Complexes, Complexes]:
        both: Any = np.eye(images.shape[1])[images] * np.exp(2j * np.pi * phases / self.level)[..., None]
        count = len(self.row_of)
        return both[:, :count, :count], both[:, count:, count:]

    def to_json(self) -> dict[str, Any]:
        """An action file: a matrix per generator, whose entries are 0, 1, -1 or text such as "rt[3]^2"."""
        count = len(self.row_of)
        pairs = list(zip(self.images, self.phases))
        return {
            "configuration": self.configuration.tolist(),
            "group": self.group,
            "coordinate_action": [exact_matrix(i[:count], p[:count], self.level) for i, p in pairs],
            "polynomial_action": [exact_matrix(i[count:] - count, p[count:], self.level) for i, p in pairs],
        }

    def __repr__(self) -> str:
        return f"<GroupAction of {self.group} on {self.configuration.tolist()}>"

    def checked(self) -> Self:
        """Refuse generators that do not preserve the configuration, or do not generate the named group."""
        group = named_group(self.group)
        action = replace(self, configuration=threefold_configuration(self.configuration), group=group.name)
        if not len(self.images):
            raise InputError("the action has no generator")
        if not 1 <= self.level <= MAX_LEVEL:
            raise InputError(f"the roots of unity have a common order of {self.level}, past the limit of {MAX_LEVEL}")
        sizes = [1]
        for index in range(len(self.images)):
            with located(f"generator {index + 1}"):
                action._check_degrees(self.images[index])
                elements = action._generated(index + 1, group.order)
                action._check_subgroup(elements, group)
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
                f"generator {len(self.images)} completes a group of order {group.order} that is not {group.name}: "
                f"it is {'' if abelian else 'not '}abelian, and has elements of order up to {elements.orders.max()}"
            )
        return action

    def _check_degrees(self, images: Ints) -> None:
        count, equations = len(self.row_of), self.configuration.shape[1]
        if sorted(images[:count]) != list(range(count)) or sorted(images[count:] - count) != list(range(equations)):
            raise InputError(f"it must permute the {count} coordinates, and the {equations} polynomials, up to phases")
        targets = self.row_of[images[:count]]
        rows = targets[self.starts]
        if len(torn := np.flatnonzero(targets != rows[self.row_of])):
            raise InputError(
                f"it mixes coordinates of different projective factors into factor {self.row_of[torn[0]] + 1}"
            )
        columns = as_matrix(self.configuration.T)
        for j, (moved, image) in enumerate(
            zip(as_matrix(self.configuration[np.argsort(rows)].T), images[count:] - count)
        ):
            if moved != columns[image]:
                raise InputError(
                    f"it does not preserve the configuration: it takes polynomial {j + 1} to one of degrees "
                    f"{list(moved)}, but polynomial {image + 1} has degrees {list(columns[image])}"
                )

    def _check_subgroup(self, elements: Elements, group: NamedGroup) -> None:
        count, size = len(self.row_of), len(elements.words)
        if len(np.unique(np.hstack([elements.images[:, :count], elements.phases[:, :count]]), axis=0)) < size:
            raise InputError(
                "with it, an element that fixes every point acts on the polynomials, which forces one to vanish"
            )
        if group.order % size:
            raise InputError(
                f"with it the group has order {size}, which does not divide the {group.order} of {group.name}"
            )
        if group.abelian and (elements.table != elements.table.T).any():
            raise InputError(f"it does not commute with the generators before it, but {group.name} is abelian")
        allowed = {order for counts in group.signatures or () for order, _, _ in counts}
        if allowed and (extra := set(elements.orders.tolist()) - allowed):
            raise InputError(f"with it the group has an element of order {max(extra)}, and {group.name} has none")

    def _rescaled(self, phases: Ints) -> Ints:
        return (phases - phases[..., self.starts] @ self.weights) % self.level

    def _generated(self, generators: int, limit: int) -> Elements:
        """The group that the first few generators make, breadth first."""
        symbols = self.images.shape[1]
        found = [np.stack([np.arange(symbols), np.zeros(symbols, np.int64)])]
        index = {found[0].tobytes(): 0}
        words: list[tuple[int, ...]] = [()]
        origins, steps = [0], []  # steps[k][g] is element k times generator g
        for k, (images, phases) in enumerate(found):
            products = self.images[:generators, images], self._rescaled(phases + self.phases[:generators, images])
            steps.append([0] * generators)
            for g, product in enumerate(np.stack(products, axis=1)):
                steps[k][g] = index.setdefault(product.tobytes(), len(found))
                if steps[k][g] == len(found):
                    found.append(product)
                    words.append((*words[k], g))
                    origins.append(k)
            if len(found) > limit:
                raise InputError(f"with it the matrices generate more than the {limit} elements of {self.group}")
        times, table = np.array(steps), np.zeros((len(found), len(found)), np.int64)
        table[:, 0] = np.arange(len(found))
        for k in range(1, len(found)):
            table[:, k] = times[table[:, origins[k]], words[k][-1]]
        images, phases = np.stack(found, axis=1)
        return Elements(images, phases, words, table)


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
