"""Commands that read studies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from cyscan.cli.options import Folder, Json, counted
from cyscan.cli.output import show_table
from cyscan.errors import InputError
from cyscan.plain import json_text

app = typer.Typer()

HEADLINE = (
    "source triangulation depth seed parameter_re parameter_im status h11 h21 kahler_moduli volume "
    "sigma sigma_err volume_ratio volume_ratio_err nearly_singular"
)


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def headline(store: Any, table: str) -> list[str] | None:
    """The columns that fit a terminal: the main ones, and those of the stages beyond the basic three."""
    from cyscan.scan.stages import find_stage

    if table != "main":
        return None
    names = store.schema().names
    basic = {name for stage in ("topology", "sample", "metric") for name in find_stage(stage, Path()).columns}
    extra = [name for name in names[names.index("volume") + 1 : -1] if name not in basic]
    axis = store.header["settings"].get("complex_structure", {})
    wanted = {"seed": "random" in axis, "nearly_singular": bool(axis)}
    return [*(name for name in HEADLINE.split() if name in names and wanted.get(name, True)), *extra, "reason"]


def print_rows(query: Any) -> None:
    from cyscan.analysis.export import rows_of

    show_table(rows_of(query.batches()), query.columns)


@app.command()
def query(
    folder: Folder,
    table: Annotated[str, typer.Option(help="Which table.")] = "main",
    where: Annotated[str | None, typer.Option(help="A condition, such as 'h11 == 3 and sigma < 0.05'.")] = None,
    columns: Annotated[str | None, typer.Option(help="Names, with commas between them.")] = None,
    sort: Annotated[str | None, typer.Option(help="Columns or expressions; -volume sorts downwards.")] = None,
    limit: Annotated[int | None, counted("At most this many rows.")] = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.table,
    out: Annotated[Path | None, typer.Option(help="A new file to write to, instead of standard output.")] = None,
    as_json: Json = False,
) -> None:
    """Read a study, even while it runs."""
    from cyscan.analysis import export
    from cyscan.analysis.query import Query
    from cyscan.store.study import StudyStore

    store, form = StudyStore(folder), Format.json if as_json else form
    names = _split(columns) or (headline(store, table) if form == Format.table else None)
    asked = Query(store, table, where, names, _split(sort), limit)
    if out and (out.exists() or not out.absolute().parent.is_dir()):
        raise InputError(f"{out} already exists" if out.exists() else f"there is no folder {out.parent}")
    if form == Format.parquet and not out and sys.stdout.isatty():
        raise InputError("Parquet is binary: give --out, or redirect the output")
    if warning := store.unfinished():
        print(f"warning: {warning}", file=sys.stderr)
    with _output(out) as stream, redirect_stdout(stream):
        if form == Format.table:
            print_rows(asked)
        elif form == Format.json:
            export.write_json(asked.batches(), stream)
        elif form == Format.csv:
            export.write_csv(asked.batches(), asked.schema, stream)
        else:
            export.write_parquet(asked.batches(), asked.schema, stream.buffer)


@contextmanager
def _output(out: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    from cyscan.store.folders import published

    if out is None:
        yield sys.stdout
        return
    with published(out, out.parent) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def _split(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


@app.command()
def runs(
    folder: Folder,
    condition: Annotated[
        str, typer.Option("--filter", help="In MLflow's syntax, such as 'metrics.sigma < 0.05'.")
    ] = "",
    as_json: Json = False,
) -> None:
    """The study's MLflow runs: one for the scan, and one for each metric."""
    from cyscan.scan.tracking import find_runs
    from cyscan.store.study import StudyStore

    found = find_runs(StudyStore(folder), condition)
    if as_json:
        print(json_text(found))
    else:
        rows = ({"sigma": None, **run["metrics"], **run} for run in found)
        show_table(rows, ["run_id", "name", "status", "sigma", "row"])


@app.command()
def ui(folder: Folder, port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000) -> None:
    """Serve MLflow's web page for a study, to this machine only."""
    from cyscan.scan.tracking import serve
    from cyscan.store.study import StudyStore

    serve(StudyStore(folder), port)
