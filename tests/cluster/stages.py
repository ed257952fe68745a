"""Custom stages for the tests. They lie beside the job file, and reach the nodes only if cyscan sends them."""

import ctypes
import os
import socket
import time
from pathlib import Path

import numpy as np

from cyscan import Stage


def _gate(row):
    """A row waits until the number in $GATE/open is above its Kahler index, and leaves its host's name meanwhile."""
    if folder := os.environ.get("GATE"):
        while row.values["kahler_index"] >= int(Path(folder, "open").read_text()):
            Path(folder, f"waiting-{socket.gethostname()}").touch()
            time.sleep(0.2)
    return {}


def _whereabouts(row):
    """Waits for a second worker, so that two must fit at once."""
    Path(os.environ["GATE"], f"worker-{os.getpid()}").touch()
    while len(list(Path(os.environ["GATE"]).glob("worker-*"))) < 2:
        time.sleep(0.2)
    return {"host": socket.gethostname(), "visible": os.environ["CUDA_VISIBLE_DEVICES"]}


def _hostile(row):
    match row.values["kahler_index"]:
        case 1:
            ctypes.PyDLL(None).sleep(100_000)  # with the interpreter's lock held
        case 3:
            ctypes.string_at(0)
        case 5:
            np.ones(2**50)
    return {"done": True}


def _greedy(row):
    """The first row fills the node. The second waits until that has happened twice, so its worker is at risk."""
    folder = Path(os.environ["GATE"])
    if row.values["kahler_index"] == 0:
        (folder / f"greedy-{os.getpid()}").touch()
        while not (folder / "bystander").exists():
            time.sleep(0.2)
        hoard = []
        while len(hoard) < int(os.environ["MOST_BYTES"]) // 2**26:
            hoard.append(np.ones(2**23))
            time.sleep(0.03)
        time.sleep(100_000)
    (folder / "bystander").touch()
    while len(greedy := list(folder.glob("greedy-*"))) < 2 or any(Path("/proc", p.name[7:]).exists() for p in greedy):
        time.sleep(0.2)
    return {"done": True}


gate = Stage(_gate, {}, cost=10)
whereabouts = Stage(_whereabouts, {"host": str, "visible": str}, cost=10)
hostile = Stage(_hostile, {"done": bool}, cost=0.001)
greedy = Stage(_greedy, {"done": bool}, cost=10)
