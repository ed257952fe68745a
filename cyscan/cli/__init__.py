"""The `cyscan` command. Each command parses, calls the library and prints, and imports only what it needs."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from cyscan.cli import catalogs, classify, compiling, describe, init, metric, quotients, sample, scans, service, studies
from cyscan.errors import CyscanError, InputError
from cyscan.scan.cluster.stopping import terminable

app = typer.Typer(
    help="Scan Calabi-Yau manifolds and their moduli into a table of topology and Ricci-flat metrics.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
for module in (scans, studies, service):
    app.add_typer(module.app)
for command in (describe.describe, sample.sample, metric.metric, quotients.quotients):
    app.command()(command)
app.command("compile")(compiling.compile_kernels)
app.add_typer(classify.app, name="classify")
app.add_typer(catalogs.app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("cyscan", version("cyscan"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Those that stand before any command."""


def main() -> None:
    """Exit with status 2 on bad input and 1 on any other error, each with one line on standard error."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle threads of BLAS would spin, and count as CPU time
    gc.set_threshold(5000, 10, 50)  # a short command would spend a quarter of its time collecting, in imports
    atexit.register(gc.freeze)  # and at exit
    try:
        with terminable():
            status = app(prog_name="cyscan", standalone_mode=False) or 0
        sys.exit(1 if status == 130 else status)  # Typer's for Ctrl-C
    except typer.TyperException as error:
        print(("error: " if len(sys.argv) > 1 else "") + error.format_message(), file=sys.stderr)
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit(1)
    except (CyscanError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
