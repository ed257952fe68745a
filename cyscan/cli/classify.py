"""Commands on the quotient classifiers."""

import typer

app = typer.Typer(help="Train and use classifiers of free actions.", no_args_is_help=True, rich_markup_mode=None)
