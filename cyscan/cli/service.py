"""Commands on Ray Jobs and on a local cluster."""

import typer

app = typer.Typer()
