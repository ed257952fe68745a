"""Custom stages for the tests."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil

from cyscan import OutOfScope, Stage


def _curves(row, power=1):
    curves = [{"curve": k, "volume": volume**power} for k, volume in enumerate(row.values["curve_volumes"])]
    return {"smallest": np.min(row.values["curve_volumes"]) ** power, "curves": [*curves, {"curve": -1}]}


def _misbehave(row):
    match row.values["kahler_index"]:
        case 1:
            raise ZeroDivisionError("on\npurpose")
        case 3:
            os.kill(os.getpid(), signal.SIGKILL)
        case 5:
            time.sleep(10_000)
        case 6:
            raise OutOfScope("not for this one")
    return {"double": 2 * row.kahler_moduli[0]}


def _gate(row, folder):
    """Rows from the third on say that they have begun, and wait for the file `open`."""
    while row.values["kahler_index"] >= 2 and not Path(folder, "open").exists():
        Path(folder, "waiting").touch()
        time.sleep(0.1)
    return {}


def _sockets(row):
    """Both ends of every Internet socket of the driver and its descendants."""
    driver = next(process for process in psutil.Process().parents() if process.name() == "raylet").parent()
    hosts = set()
    for process in [driver, *driver.children(recursive=True)]:
        try:
            hosts |= {end.ip for found in process.net_connections() for end in (found.laddr, found.raddr) if end}
        except (psutil.NoSuchProcess, psutil.AccessDenied):  # it has just ended
            continue
    return {"hosts": sorted(hosts), "home": os.environ["HOME"]}


def _overwrite(row):
    row.values["volume"] = 0


def _full_disk(row):
    raise OSError(28, "No space left on device")


curves = Stage(
    _curves, {"smallest": float}, needs=("topology",), cost=0, tables={"curves": {"curve": int, "volume": float}}
)
misbehave = Stage(_misbehave, {"double": float}, cost=0.001)
gate = Stage(_gate, {}, cost=10)
sockets = Stage(_sockets, {"hosts": list[str], "home": str})
echo = Stage(lambda row, result: result, {"number": int, "text": str, "flag": bool}, cost=0)
label = Stage(lambda row, texts: {"text": texts[row.values["kahler_index"]]}, {"text": str}, cost=4)
overwrite = Stage(_overwrite, {})
full_disk = Stage(_full_disk, {})
clash = Stage(lambda row: {}, {"volume": float})
circle = Stage(lambda row: {}, {}, needs=("probes:circle",))
