"""Commands that make studies."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from cyscan.cli.options import Json, counted
from cyscan.cli.output import show
from cyscan.cli.studies import headline, print_rows
from cyscan.errors import InputError
from cyscan.plain import json_text

PREVIEW_ROWS = 40

app = typer.Typer()


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="A job file.")],
    out: Annotated[Path | None, typer.Option(help="The folder of the study. The same command resumes it.")] = None,
    workers: Annotated[int | None, counted("How many actors; one per core by default.")] = None,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster, such as auto or host:6379.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the job and count its rows.")] = False,
    as_json: Json = False,
) -> None:
    """Run or resume a job."""
    from cyscan.analysis.query import Query
    from cyscan.scan.driver import run_plan
    from cyscan.scan.plan import Plan

    if out is None and not dry_run:
        raise InputError("give --out, the folder for the study")
    with redirect_stdout(sys.stderr):  # a custom stage's module may print
        plan = Plan.of(job)
    if dry_run or out is None:
        sizes = {name: getattr(plan.extent, name) for name in ("geometries", "rows", "shards")}
        show({**sizes, "ok": 0, "skipped": 0, "failed": 0, "stages": list(plan.options)} if as_json else sizes, as_json)
        return
    try:
        with redirect_stdout(sys.stderr):
            store = run_plan(plan, out, workers, address)
    except KeyboardInterrupt:
        print("stopped; the same command resumes the scan", file=sys.stderr)
        raise typer.Exit(1) from None
    counts = store.counts()
    if as_json:
        print(json_text({**counts, "out": str(out)}))
        return
    print_rows(Query(store, columns=headline(store, "main"), limit=PREVIEW_ROWS))
    more = f"; the first {PREVIEW_ROWS} are above, and `cyscan query` has the rest" * (counts["rows"] > PREVIEW_ROWS)
    print("{rows} rows: {ok} ok, {skipped} skipped, {failed} failed".format(**counts) + f", in {out}{more}")
