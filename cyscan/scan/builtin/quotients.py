"""The stage `quotients`."""

import json
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from cyscan.catalogs.documents import Model, OneOrMore, Real
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.scan.stages import Row, Stage


def _group_name(text: str) -> str:
    from cyscan.quotients.groups import abelian_group

    return abelian_group(text).name


class QuotientOptions(Model):
    groups: Annotated[list[Annotated[str, AfterValidator(_group_name)]], OneOrMore, Field(min_length=1)] | None = None
    seconds: Annotated[Real, Field(gt=0, le=10**6)] = 60


def quotients(row: Row, seconds: float, groups: list[str] | None = None) -> dict[str, Any]:
    return _search(row.manifold, tuple(groups) if groups else None, seconds)


@lru_cache(maxsize=1)
def _search(manifold: CalabiYau, groups: tuple[str, ...] | None, seconds: float) -> dict[str, Any]:
    from cyscan.quotients.indices import allowed_orders
    from cyscan.quotients.search import search_free_actions

    search = search_free_actions(manifold, groups, seconds)
    smooth = list(dict.fromkeys(quotient.group for quotient in search.quotients if quotient.smooth))
    columns = {"allowed_orders": allowed_orders(manifold), "free_actions": len(search.quotients), "free_groups": smooth}
    columns |= {
        "verdict": "free" if smooth else "undecided" if search.undecided else "none",
        "undecided": search.undecided,
    }
    actions = [
        {name: found[name] for name in ("configuration", "group", "smooth", "h11", "h21", "euler")}
        | {"action": json.dumps(found)}
        for found in (quotient.to_json() for quotient in search.quotients)
    ]
    return {**columns, "quotients": actions}


STAGES = {
    "quotients": Stage(
        quotients,
        {"verdict": str, "free_groups": list[str], "free_actions": int, "allowed_orders": list[int], "undecided": str},
        options=QuotientOptions,
        cost=lambda options: 0.1 + options["seconds"] / 2000,  # few matrices come near the limit
        tables={
            "quotients": {"configuration": list[list[int]], "group": str, "smooth": bool}
            | {"h11": int, "h21": int, "euler": int, "action": str}
        },
    )
}
