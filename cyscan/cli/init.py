"""The command `init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cyscan.errors import InputError

STARTER = Path(__file__).with_name("starter.yaml")


def init(job: Annotated[Path, typer.Argument(help="The new file, or a folder for it.")] = Path("job.yaml")) -> None:
    """Write a commented job file to start from."""
    job = job / "job.yaml" if job.is_dir() else job
    if job.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{job} is neither a folder nor a name that ends in .yaml")
    try:
        with job.open("xb") as file:
            file.write(STARTER.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {job}: {error.strerror}") from None
    print(f"wrote {job}; to run it:", shlex.join(["cyscan", "run", str(job), "--out", f"out/{job.stem}"]))
