"""The command `quotients`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cyscan.cli.options import Json
from cyscan.cli.output import show_table
from cyscan.errors import CyscanError, InputError
from cyscan.plain import json_text

if TYPE_CHECKING:
    from cyscan.quotients.search import Quotient

COLUMNS = ["group", "free", "smooth", "h11", "h21", "euler"]


def quotients(
    geometry: Annotated[
        str | None, typer.Argument(help="A CICY: a built-in name, a matrix, cicy:N, or a file.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Such as Z3 or Z2xZ2; by default all that the indices allow.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="The limit on CPU time; with --check, for each action.")] = 300,
    check: Annotated[
        Path | None, typer.Option(help="Judge the actions in this JSON, YAML or .m file, instead of searching.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Free actions on a CICY up to equivalence, with the smoothness and Hodge numbers of each quotient."""
    if (geometry is None) == (check is None) or (check and group):
        raise InputError("give either a geometry, with --group if you like, or --check and a file of actions")
    _import_igraph_alone()
    if check:
        _check(check, seconds, as_json)
        return
    from cyscan.catalogs.load import load_geometry
    from cyscan.quotients.search import search_free_actions

    manifold = load_geometry(geometry)
    search = search_free_actions(manifold, group and group.split(","), seconds)
    if manifold.given_polynomials and search.quotients:
        print("note: these act on members of the family, and need not preserve your equations", file=sys.stderr)
    if as_json or search.quotients:
        _show([(quotient, {}) for quotient in search.quotients], COLUMNS, as_json)
    elif search.complete:
        print("no free action")
    if not search.complete:  # a part of the list must not pass for the whole
        raise CyscanError(f"{search.undecided}; give more --seconds, or name one --group")
    if search.undecided:
        print(f"warning: {search.undecided}", file=sys.stderr)


def _import_igraph_alone() -> None:
    """It imports pyplot if it can, which takes as long as a small search."""
    if "matplotlib" not in sys.modules:
        sys.modules["matplotlib"] = None  # type: ignore[assignment]
        import igraph  # noqa: F401

        del sys.modules["matplotlib"]


def _check(path: Path, seconds: float, as_json: bool) -> None:
    from cyscan.quotients.action_files import read_actions, read_listed_actions
    from cyscan.quotients.search import fresh_budget, judge

    if ".m" not in map(str.lower, path.suffixes):
        found = [(judge(action, fresh_budget(seconds)), dict[str, Any]()) for action in read_actions(path)]
        _show(found, [*COLUMNS, "rests_on"], as_json)
        return
    listed = list(read_listed_actions(path))
    found = [(judge(entry.action, fresh_budget(seconds)), {"cicy": entry.cicy}) for entry in listed if entry.action]
    _show(found, ["cicy", *COLUMNS, "rests_on"], as_json)
    if problems := [entry.problem for entry in listed if entry.problem]:
        raise InputError(f"{path}: {len(problems)} of {len(listed)} entries could not be read; first, {problems[0]}")


def _show(found: "list[tuple[Quotient, dict[str, Any]]]", columns: list[str], as_json: bool) -> None:
    rows = [extra | quotient.to_json() for quotient, extra in found]
    if as_json:
        print(json_text(rows))
        return
    for row, (quotient, _) in zip(rows, found):
        row |= {name: "undecided" for name in ("free", "smooth") if row[name] is None and quotient.free is not False}
        row["rests_on"] = quotient.rests_on
    show_table(rows, columns)
