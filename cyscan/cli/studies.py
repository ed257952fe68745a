"""Commands that read studies."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from cyscan.cli.options import Json, counted
from cyscan.cli.output import show, show_table
from cyscan.errors import InputError
from cyscan.plain import json_text

app = typer.Typer()

PAGE_ROWS = 10_000
HEADLINE = (
    "source triangulation depth seed parameter_re parameter_im status h11 h21 kahler_moduli volume "
    "sigma sigma_err volume_ratio volume_ratio_err nearly_singular"
)
OTHER_HEADLINE = "source group fit model smooth h11 h21 volume sigma sigma_err lambda_1 lambda_1_err reason"
LONG = ("spectrum", "levels", "multiplicities")
WIDE = 12  # another table with more columns shows its headline


def _text(metavar: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help)


Place = Annotated[str, typer.Argument(help="The folder of a study, or its s3:// address.")]
Address = Annotated[
    str | None, _text("RAY", "Read on this Ray cluster, such as auto or host:6379, and not on threads.")
]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def headline(store: Any, table: str) -> list[str] | None:
    """The columns that fit a terminal: the main ones, and those of the stages beyond the basic three."""
    names, stages = store.schema(table).names, store.header["stages"]
    if table != "main":
        built_in = any(":" not in name and table in stage["tables"] for name, stage in stages.items())
        return [name for name in OTHER_HEADLINE.split() if name in names] if built_in and len(names) > WIDE else None
    basic = {name for stage in ("topology", "sample", "metric") if stage in stages for name in stages[stage]["columns"]}
    extra = [
        name
        for name in names[names.index("volume") + 1 : -1]
        if name not in basic and name.removesuffix("_err") not in LONG
    ]
    axis = store.header["settings"].get("complex_structure", {})
    wanted = {"seed": "random" in axis, "nearly_singular": bool(axis)}
    return [*(name for name in HEADLINE.split() if name in names and wanted.get(name, True)), *extra, "reason"]


def print_rows(query: Any) -> None:
    """The header comes again after each page, since the widths of the columns may change."""
    rows = (row for table in query.batches() for batch in table.to_batches(1024) for row in batch.to_pylist())
    errors = not query.grouping  # mean_sigma_err is not the error of mean_sigma
    show_table(islice(rows, PAGE_ROWS), query.schema.names, errors)
    while page := list(islice(rows, PAGE_ROWS)):
        show_table(page, query.schema.names, errors)


@app.command()
def query(
    study: Place,
    table: Annotated[str | None, _text("NAME", "Which table; main by default.")] = None,
    where: Annotated[str | None, _text("EXPR", "A condition, such as 'h11 == 3 and sigma < 0.05'.")] = None,
    run: Annotated[str | None, _text("ID", "Only the rows of this MLflow run.")] = None,
    group: Annotated[str | None, _text("A,B", "Give a row for each value of these.")] = None,
    aggregate: Annotated[str | None, _text("A,B", "Such as 'count,median(sigma),best=min(sigma)'.")] = None,
    having: Annotated[str | None, _text("EXPR", "A condition on the groups, such as 'count > 1'.")] = None,
    columns: Annotated[str | None, _text("A,B", "Columns or expressions; * is all.")] = None,
    sort: Annotated[str | None, _text("A,B", "Columns or expressions; -volume sorts downwards.")] = None,
    limit: Annotated[int | None, counted("At most this many rows.")] = None,
    form: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="By default as --out ends, or a table.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new file to write to, instead of standard output.")] = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Filter, group and sort a study's rows, even while it runs."""
    from cyscan.analysis import export
    from cyscan.analysis.study import open_study

    opened = open_study(study)
    form = Format.json if as_json else form or Format(export.format_of(out) if out else "table")
    if form == Format.parquet and not out and sys.stdout.isatty():
        raise InputError("Parquet is binary: give --out, or redirect the output")
    options: dict[str, Any] = {"where": where, "run": run, "sort": sort, "limit": limit}
    options |= {"group": group, "aggregate": aggregate, "having": having}
    asked = opened.query(table, columns=columns, **options)
    if form == Format.table and not columns and not asked.grouping:
        asked = opened.query(table, columns=headline(opened.store, asked.name), **options)
    stdout = sys.stdout.buffer
    with export.new_file(out) if out else nullcontext(stdout) as stream, _scheduler(address):
        _warn(opened.store.unfinished())
        if form == Format.table:
            with redirect_stdout(cast(TextIO, codecs.getwriter("utf-8")(stream))):
                print_rows(asked)
        else:
            export.WRITERS[form](asked.batches(), asked.schema, stream)


@contextmanager
def _scheduler(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from cyscan.scan.cluster.dask_on_ray import dask_on_ray

    with redirect_stdout(sys.stderr), dask_on_ray(address):
        yield


def _warn(warning: str) -> None:
    if warning:
        print(f"warning: {warning}", file=sys.stderr)


@app.command()
def report(
    study: Place,
    out: Annotated[Path | None, typer.Option(help="The file; by default report.html in the study.")] = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Draw a study as one HTML file, and log that to MLflow."""
    from cyscan.analysis.report.saving import write_report
    from cyscan.store.study import StudyStore

    store = StudyStore(study)
    _warn(store.unfinished())
    with _scheduler(address):
        path, run_id, warning = write_report(store, out)
    _warn(warning)
    print(json_text({"out": str(path), "run_id": run_id}) if as_json else path)


@app.command()
def runs(
    study: Place,
    condition: Annotated[
        str, typer.Option("--filter", help="In MLflow's syntax, such as 'metrics.sigma < 0.05'.")
    ] = "",
    sort: Annotated[str | None, _text("A,B", "Such as sigma, or in MLflow's syntax 'metrics.sigma DESC'.")] = None,
    limit: Annotated[int | None, counted("At most this many runs.")] = None,
    as_json: Json = False,
) -> None:
    """The study's MLflow runs: one for the scan, and one for each metric."""
    from cyscan.scan.tracking.run_search import find_runs
    from cyscan.store.study import StudyStore

    found = find_runs(StudyStore(study), condition, sort, limit)
    if not (found or condition or limit == 0):
        _warn("MLflow has no run for this study; `cyscan sync` makes them")
    if as_json:
        print(json_text(found))
        return
    typed = re.findall(r"\w+", f"{condition} {sort}")
    numbers = dict.fromkeys(["sigma", "sigma_err", *(n for n in typed if any(n in run["metrics"] for run in found))])
    rows = [numbers | run["metrics"] | run for run in found]
    names = ["run_id", "name", "status", *numbers, "row"]
    show_table(rows, [name for name in names if not rows or any(row[name] is not None for row in rows)])


@app.command()
def sync(study: Place, as_json: Json = False) -> None:
    """Rebuild the study's MLflow runs from its store."""
    from cyscan.scan.tracking import tracker
    from cyscan.store.study import StudyStore

    store = StudyStore(study)
    _warn(store.unfinished())
    show(tracker.sync(store), as_json)


@app.command()
def ui(study: Place, port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000) -> None:
    """Serve MLflow's web page for a study, to this machine only."""
    from cyscan.scan.tracking.ui import serve
    from cyscan.store.study import StudyStore

    serve(StudyStore(study), port)
