"""The command `quotients`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cyscan.cli.options import Json
from cyscan.cli.output import show_table
from cyscan.errors import CyscanError, InputError
from cyscan.plain import json_text


def quotients(
    geometry: Annotated[
        str | None, typer.Argument(help="A CICY: a built-in name, a matrix, cicy:N, or a file.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Such as Z3 or Z2xZ2; by default all that the indices allow.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="The limit on CPU time.")] = 300,
    check: Annotated[Path | None, typer.Option(help="Judge the actions in this file, instead of searching.")] = None,
    as_json: Json = False,
) -> None:
    """Free actions on a CICY up to equivalence, with the smoothness and Hodge numbers of each quotient."""
    from cyscan.quotients.action_files import read_actions
    from cyscan.quotients.budget import Budget
    from cyscan.quotients.search import judge, search_free_actions

    if (geometry is None) == (check is None) or (check and group):
        raise InputError("give either a geometry, with --group if you like, or --check and a file of actions")
    if check:
        actions, budget, complete = read_actions(check), Budget(seconds), True
        found = [judge(action, budget) for action in actions]
        undecided = next(
            (
                q.smoothness.rests_on if q.free else q.verdict.rests_on
                for q in found
                if q.free is not False and q.smooth is None
            ),
            None,
        )
    else:
        search = search_free_actions(geometry, group and group.split(","), seconds)
        found, complete, undecided = list(search.quotients), search.complete, search.undecided
    rows = [quotient.to_json() for quotient in found]
    if as_json:
        print(json_text(rows))
    elif rows:
        verdicts = (
            {name: "undecided" for name in ("free", "smooth") if row[name] is None and row["free"] is not False}
            for row in rows
        )
        show_table(map(dict.__or__, rows, verdicts), ["group", "free", "smooth", "h11", "h21", "euler"])
    elif complete:
        print("no free action")
    if not complete:  # a part of the list must not pass for the whole
        raise CyscanError(f"{undecided}; give more --seconds, or name one --group")
    if undecided:
        print(f"warning: {undecided}", file=sys.stderr)
