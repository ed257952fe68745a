"""On which rows each stage runs."""

from collections.abc import Mapping

from cyscan.errors import InputError, located
from cyscan.scan.stages import Options, Stage, names_in_where
from cyscan.store.expressions import canonical, names_in
from cyscan.store.filters import Condition
from cyscan.store.tables import schema_of

_OUTCOME = ("status", "reason")  # these are known only when the row is done


def gates(
    stages: Mapping[str, Stage],
    asked: Mapping[str, Options],
    costs: Mapping[str, float],
    columns: Mapping[str, str],
) -> dict[str, str]:
    """The condition of each stage that has one, in the stages' order.

    That is its `where`. A costly stage that the job has only because others need it runs only where one of them might.
    """
    order, found = list(stages), dict[str, str]()
    read = {name: names_in_where(name, asked.get(name, {})) & columns.keys() for name in order}
    for place, name in reversed(list(enumerate(order))):
        unknown = {column for other in order[place:] for column in stages[other].columns} | {*_OUTCOME, "traceback"}
        users = [other for other in order[place:] if name in stages[other].needs]
        if (where := asked.get(name, {}).get("where")) is not None:
            with located(f"stages: {name}: where"):
                if late := read[name] & unknown:
                    raise InputError(f"{min(late)} is not known before this stage")
                Condition(where, schema_of(columns))
            found[name] = canonical(where)
            continue
        wanted = name in asked or not costs[name] or any(stages[name].columns.keys() & by for by in read.values())
        if not wanted and all(user in found and not names_in(found[user]) & unknown for user in users):
            conditions = sorted({found[user] for user in users})
            found[name] = conditions[0] if len(conditions) == 1 else " or ".join(f"({c})" for c in conditions)
    return {name: found[name] for name in order if name in found}
