"""Commands on the public lists."""

from typing import Annotated

import typer

from cyscan.cli.options import Json
from cyscan.cli.output import show

app = typer.Typer(help="The public lists that do not ship with cyscan.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="cicy, favourable-cicy or polytopes.")] = "cicy",
    source: Annotated[str | None, typer.Option("--from", help="A path or URL; for cicy, Oxford's by default.")] = None,
    as_json: Json = False,
) -> None:
    """Check a list, and install it in the user's cache."""
    from cyscan.catalogs import public

    show({"list": name, "installed": str(public.fetch(name, source))}, as_json)
