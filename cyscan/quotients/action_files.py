"""Actions from files: the user's own in JSON or YAML, and Braun's in the Mathematica lists."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cyscan.arrays import Ints
from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.catalogs.documents import Model, read_document, validate
from cyscan.catalogs.geometry_file import Matrix
from cyscan.catalogs.mathematica import Rule
from cyscan.errors import InputError, located
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.actions import Action, GroupAction
from cyscan.quotients.cyclotomic import read_entry
from cyscan.quotients.dense import DenseAction
from cyscan.quotients.family import invariant_family
from cyscan.quotients.groups import named_group

MAX_GENERATORS = 16


class ActionFile(Model):
    configuration: Matrix
    group: Annotated[str, Field(max_length=100)]
    coordinate_action: list[Any]
    polynomial_action: list[Any]
    # What a search reports beside an action. It is accepted so that its output can be read again, and is not used.
    free: Any = None
    smooth: Any = None
    h11: Any = None
    h21: Any = None
    euler: Any = None
    rests_on: Any = None
    fixed_component: Any = None
    singular_point: Any = None
    cicy: Any = None


@dataclass(frozen=True)
class ListedAction:
    """An entry of Braun's classification. A damaged one has a `problem` in place of its action."""

    cicy: int | None
    action: Action | None
    gap_id: tuple[int, int] | None = None
    h11: int | None = None  # of the quotient, where the list gives them
    h21: int | None = None
    problem: str | None = None


def action_from_matrices(geometry: Any, group: str, coordinate_action: Any, polynomial_action: Any) -> Action:
    """A checked action from a matrix g and a matrix r for each generator, with p(g x) = r p(x).

    Entries are cyclotomic: numbers, or text such as "rt[3]^2", "-i" and "(1 + sqrt(5))/2". Monomial matrices of roots
    of unity give a `GroupAction`, and any others a `DenseAction`.

    >>> action_from_matrices([[2], [2], [2], [2]], "Z2", [np.diag([1, -1] * 4)], [[[1]]])
    <GroupAction of Z2 on [[2], [2], [2], [2]]>
    """
    configuration = threefold_configuration(geometry)
    count, equations = int(configuration.sum()), configuration.shape[1]
    if not (_is_list(coordinate_action) and _is_list(polynomial_action)) or len(coordinate_action) != len(
        polynomial_action
    ):
        raise InputError("coordinate_action and polynomial_action must be lists, each with one matrix per generator")
    if not 1 <= len(coordinate_action) <= MAX_GENERATORS:
        raise InputError(
            f"an action needs 1 to {MAX_GENERATORS} matrices, one per generator, not {len(coordinate_action)}"
        )
    entries = np.full((len(coordinate_action), count + equations, count + equations), read_entry(0))
    for index, (both, g, r) in enumerate(zip(entries, coordinate_action, polynomial_action), start=1):
        with located(f"generator {index}, on the coordinates"):
            both[:count, :count] = _matrix(g, count)
        with located(f"generator {index}, on the polynomials"):
            both[count:, count:] = _matrix(r, equations)
    action = _action(configuration, group, entries).checked()
    if not invariant_family(action).independent:
        raise InputError(
            "the action has no linearly independent invariant polynomials; the convention is p(g x) = r p(x)"
        )
    return action


def action_from_json(document: Any) -> Action:
    """The action that the keys of an action file describe. `Action.to_json` writes them."""
    entry = validate(ActionFile, document)
    return action_from_matrices(entry.configuration, entry.group, entry.coordinate_action, entry.polynomial_action)


def read_actions(path: str | os.PathLike[str]) -> list[Action]:
    """A JSON or YAML file that holds one action, or a list of them."""
    with located(os.fspath(path)):
        document = read_document(Path(os.path.expanduser(path)))
        if not isinstance(document, list):
            return [action_from_json(document)]
        if not document:
            raise InputError("the list holds no action")
        actions = []
        for index, entry in enumerate(document, start=1):
            with located(f"action {index}"):
                actions.append(action_from_json(entry))
        return actions


def read_listed_actions(location: str | os.PathLike[str]) -> Iterator[ListedAction]:
    """Stream the symmetries in `CicyQuotients.m` or `cicylist.m`, free or not. A bad one costs only itself."""
    for record in read_cicy_list(location):
        yield from listed_actions(record)


def listed_actions(record: CicyRecord) -> Iterator[ListedAction]:
    if record.problem:
        yield ListedAction(record.number, None, problem=f"{record.place}: {record.problem}")
    for index, symmetry in enumerate(record.symmetries if isinstance(record.symmetries, list) else (), start=1):
        try:
            yield _listed_action(record, symmetry)
        except InputError as error:
            yield ListedAction(record.number, None, problem=f"{record.place}, symmetry {index}: {error}")


def _listed_action(record: CicyRecord, symmetry: Any) -> ListedAction:
    hodge: dict[str, Any] = {}
    match symmetry:
        case [[int(order), int(index)], str(name), list(g), list(r), *rules]:
            hodge = {rule.key: rule.value for rule in rules if isinstance(rule, Rule)}
            if len(hodge) < len(rules) or any(type(hodge.get(key, 0)) is not int for key in ("H11", "H21")):
                raise InputError("expected H11 -> number and H21 -> number after the generators")
        case [_, [list(g), [int(order), int(index)]], [str(abelian), list(invariants)], list(r), *_]:
            name = "x".join(f"Z{n}" for n in invariants) if abelian == "True" else f"G{order}"
        case _:
            raise InputError("it has neither the form of CicyQuotients.m nor that of cicylist.m")
    if named_group(name).order != order:
        raise InputError(f"the group {name} has order {named_group(name).order}, but the GAP id says {order}")
    action = action_from_matrices(record.configuration, name, g, r)
    return ListedAction(record.number, action, (order, index), hodge.get("H11"), hodge.get("H21"))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _matrix(matrix: Any, size: int) -> list[list[Any]]:
    if not _is_list(matrix) or len(matrix) != size or any(not _is_list(row) or len(row) != size for row in matrix):
        raise InputError(f"expected a matrix of {size} rows of {size} entries")
    rows = []
    for index, row in enumerate(matrix, start=1):
        with located(f"row {index}"):
            rows.append(list(map(read_entry, row)))
    return rows


def _action(configuration: Ints, group: str, entries: Any) -> Action:
    used = entries.astype(bool)
    if (used.sum(2) != 1).any() or not all(entry.polar and entry.polar[0] == 1 for entry in entries[used]):
        return DenseAction(configuration, group, entries)
    turns = [entry.polar[1] for entry in entries[used]]
    level = math.lcm(*(turn.denominator for turn in turns))
    phases = np.reshape([int(turn * level) for turn in turns], entries.shape[:2])
    return GroupAction(configuration, group, used.argmax(2), phases, level)
