"""Commands that make studies."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from cyscan.cli.options import Json, counted
from cyscan.cli.output import show
from cyscan.cli.studies import headline, print_rows
from cyscan.errors import CyscanError, InputError
from cyscan.plain import json_text
from cyscan.scan.cluster.stopping import resumable

PREVIEW_ROWS = 40

app = typer.Typer()


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="A job file.")],
    out: Annotated[
        str | None, typer.Option(help="The study: a folder or s3://BUCKET/PREFIX. The job resumes or extends it.")
    ] = None,
    workers: Annotated[int | None, counted("How many actors; one per core by default.")] = None,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster, such as auto or host:6379.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try the failed rows again.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Drop what the study holds against the job.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the job, and estimate its rows, CPU hours and disk.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a job, resume it, or add it to a study of a smaller one."""
    if not out and not dry_run:
        raise InputError("give --out, the folder for the study")
    with redirect_stdout(sys.stderr), nullcontext() if dry_run else resumable("scan"):  # a stage's module may print
        from cyscan.analysis.query import Query
        from cyscan.scan.driver import run_plan
        from cyscan.scan.plan import Plan

        plan = Plan.of(job)
    if dry_run or not out:
        _dry_run(plan, out, replace, as_json)
        return
    with redirect_stdout(sys.stderr):
        store = run_plan(plan, out, workers, address, retry_failed, replace)
    counts = store.counts()
    if as_json:
        print(json_text({**counts, "out": str(out)}))
        return
    print_rows(Query(store, columns=headline(store, "main"), limit=PREVIEW_ROWS))
    more = f"; the first {PREVIEW_ROWS} are above, and `cyscan query` has the rest" * (counts["rows"] > PREVIEW_ROWS)
    print("{rows} rows: {ok} ok, {skipped} skipped, {failed} failed".format(**counts) + f", in {out}{more}")


def _dry_run(plan: Any, out: str | None, replace: bool, as_json: bool) -> None:
    from rich.filesize import decimal

    from cyscan.scan.estimate import estimate
    from cyscan.scan.revision import changes
    from cyscan.store.health import shard_notes
    from cyscan.store.study import StudyStore

    counts = dict.fromkeys(("ok", "skipped", "failed"), 0)
    if out and (store := StudyStore(out)).exists:
        changes(plan, store, shard_notes(store), replace)
        counts = store.counts()
    found: dict[str, Any] = estimate(plan) | ({"stored_rows": counts["rows"]} if "rows" in counts else {})
    if as_json:
        show(counts | found | {"stages": list(plan.options)}, as_json)
        return
    plain = {"cpu_hours": float(f"{found['cpu_hours']:.2g}"), "not_timed": ", ".join(found["not_timed"]) or None}
    show(found | plain | {"disk_bytes": found.get("disk_bytes") and decimal(found["disk_bytes"])}, as_json)


@app.command()
def verify(
    study: Annotated[str, typer.Argument(help="A folder or s3://BUCKET/PREFIX.")], as_json: Json = False
) -> None:
    """Check every checksum of a study. The status is 1 if something is damaged; running the job again redoes that."""
    from cyscan.store import health
    from cyscan.store.study import StudyStore

    found = health.verify(store := StudyStore(study))
    if as_json:
        print(json_text(found))
    else:
        print(*found["damaged"], sep="\n", end="\n" * bool(found["damaged"]))
        print("whole: {shards} shard(s) with {rows} rows, and {parts} stored array group(s)".format(**found))
    if found["damaged"]:
        raise CyscanError(f"{len(found['damaged'])} damaged in {study}; running the job again redoes them")
    if not found["finished"]:
        print(f"warning: {store.unfinished()}", file=sys.stderr)
