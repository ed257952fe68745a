"""Commands on Ray Jobs and on a local cluster."""

import os
import re
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cyscan.cli.options import Json, counted
from cyscan.cli.output import show, show_table
from cyscan.errors import CyscanError, InputError
from cyscan.plain import json_text

PASSED_ON = ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME")

app = typer.Typer()
cluster = typer.Typer(help="Start and end Ray clusters.", no_args_is_help=True)
app.add_typer(cluster, name="cluster")

Address = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Ray's dashboard. By default $RAY_API_SERVER_ADDRESS, or the local cluster."),
]
JobId = Annotated[str, typer.Argument(help="As `submit` printed it.")]


@app.command()
def submit(
    job: Annotated[Path, typer.Argument(help="A job file.")],
    out: Annotated[
        str | None, typer.Option(help="A folder that every node sees, or s3://...; by default out/NAME.")
    ] = None,
    address: Address = None,
    workers: Annotated[int | None, counted("At most this many actors; by default they fill the cluster.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try the failed rows again.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Drop what the study holds against the job.")] = False,
    include: Annotated[list[Path] | None, typer.Option(help="A further file or folder to send.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="A variable for the job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show the log, and end as the job does.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate rows, CPU hours and disk.")] = False,
    as_json: Json = False,
) -> None:
    """Run or resume a job on a cluster."""
    from cyscan.cli.scans import run
    from cyscan.scan.bundle import Bundle
    from cyscan.scan.cluster.session import check_workers
    from cyscan.scan.submission import jobs_at, slug

    if dry_run:
        return run(job, out, replace=replace, dry_run=True, as_json=as_json)
    check_workers(workers)
    options = [f"--workers={workers}"] * bool(workers) + ["--retry-failed"] * retry_failed + ["--replace"] * replace
    environment = _variables(env or [])
    with redirect_stdout(sys.stderr):  # a custom stage's module may print
        bundle = Bundle.of(job, include or ())
    out = out or f"out/{slug(bundle.name)}"
    out = out.rstrip("/") if "://" in out else str(Path(out).expanduser().absolute())
    with jobs_at(address) as jobs:
        for location in bundle.left:
            print(f"note: {location} is not sent; the cluster must be able to read it", file=sys.stderr)
        job_id = jobs.submit(bundle, out, options, environment)
        if wait:
            print(f"submitted {job_id}; it goes on if you press Ctrl-C", file=sys.stderr)
            jobs.follow(job_id, partial(print, end="", file=sys.stderr, flush=True))
        show(found := jobs.status(job_id), as_json)
    if wait and found["status"] != "SUCCEEDED":
        raise typer.Exit(2 if found.get("exit_status") == 2 else 1)


def _variables(items: list[str]) -> dict[str, str]:
    found = {name: os.environ[name] for name in PASSED_ON if os.environ.get(name)}
    for name, equals, value in (item.partition("=") for item in items):
        if not name or not (equals or name in os.environ):
            raise InputError(f"--env: the variable {name!r} is not set here; give NAME=VALUE")
        found[name] = value if equals else os.environ[name]
    for name in (name for name, value in found.items() if re.search(r"\$[\w{]", value)):
        raise InputError(f"Ray would expand the $ in the value of {name}; set that variable on the nodes instead")
    named = any(item.partition("=")[0] == PASSED_ON[0] for item in items)
    if not named and re.search(r"://[^/]*:[^/]*@", found.get(PASSED_ON[0], "")):
        raise InputError(
            f"{PASSED_ON[0]} holds a password, which the cluster would show; --env {PASSED_ON[0]} sends it"
        )
    return found


@app.command()
def status(
    job_id: Annotated[str | None, typer.Argument(help="Without one, all jobs are listed.")] = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """How a submitted job is doing."""
    from cyscan.scan.submission import jobs_at

    with jobs_at(address) as jobs:
        if job_id is not None:
            show(jobs.status(job_id), as_json)
        elif as_json:
            print(json_text(jobs.all()))
        else:
            show_table(jobs.all(), ["job_id", "status", "started", "seconds", "out"])


@app.command()
def logs(
    job_id: JobId,
    address: Address = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    as_json: Json = False,
) -> None:
    """What a submitted job has printed."""
    from cyscan.scan.submission import jobs_at

    with jobs_at(address) as jobs:
        if follow:
            jobs.follow(job_id, partial(print, end="", file=sys.stderr if as_json else sys.stdout, flush=True))
        if as_json:
            print(json_text(jobs.status(job_id) | {"logs": jobs.logs(job_id)}))
        elif not follow:
            print(jobs.logs(job_id), end="")


@app.command()
def stop(job_id: JobId, address: Address = None, as_json: Json = False) -> None:
    """Stop a submitted job. Submitting it again resumes it."""
    from cyscan.scan.submission import jobs_at

    with jobs_at(address) as jobs:
        jobs.stop(job_id)
        show(jobs.status(job_id), as_json)


@cluster.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of the dashboard, on 127.0.0.1.")] = 8265,
    workers: Annotated[int | None, counted("How many cores it offers; all by default.")] = None,
    as_json: Json = False,
) -> None:
    """Start a cluster of this machine alone, in the background."""
    from cyscan.scan.cluster.nodes import LocalCluster
    from cyscan.scan.cluster.session import check_workers, local_cores

    check_workers(workers)
    started = LocalCluster.start(port, workers or local_cores())
    show({"status": "up", "address": started.address, "logs": f"{started.folder}/session_latest/logs"}, as_json)


@cluster.command()
def down(as_json: Json = False) -> None:
    """Stop the local cluster's jobs, and end it."""
    from cyscan.scan.cluster.nodes import LocalCluster
    from cyscan.scan.submission import jobs_at

    stopped: list[str] = []
    if running := LocalCluster.find():
        with suppress(CyscanError, OSError), jobs_at(running.address) as jobs:  # a cluster that is broken must end too
            stopped = [job["job_id"] for job in jobs.all() if job["status"] in ("PENDING", "RUNNING")]
            for job_id in stopped:
                jobs.stop(job_id)
    LocalCluster.end()
    show({"status": "down", "stopped": stopped if as_json else stopped or None}, as_json)


@cluster.command(context_settings={"ignore_unknown_options": True})
def node(
    options: Annotated[list[str], typer.Argument(help="Those of `ray start`: --head, or --address HEAD:6379.")],
) -> None:
    """Run one node of a cluster of several machines, until it is ended."""
    from cyscan.scan.cluster.nodes import run_node

    run_node(options)
