"""Serve MLflow's web page. It has no login, so it listens on loopback only, and leaves out what can run commands."""

import os
import socket
import sys
import warnings
from typing import Any

from cyscan.errors import InputError
from cyscan.scan.tracking.runs import Runs, explained
from cyscan.store.study import StudyStore

OFF = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
ASSISTANT = "/ajax-api/3.0/mlflow/assistant"  # it has a shell, serves every user of the machine, and has no switch


def without_assistant() -> Any:
    """MLflow's web application, less that part. `mlflow server --app-name cyscan` serves it too."""
    from starlette.responses import Response

    with warnings.catch_warnings(action="ignore"):  # of what MLflow uses that is deprecated
        from mlflow.server.fastapi_app import app

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        await (Response(status_code=404) if scope.get("path", "").startswith(ASSISTANT) else app)(scope, receive, send)

    return guarded


def serve(store: StudyStore, port: int) -> None:
    if os.environ.get("MLFLOW_TRACKING_URI", "").startswith(("http://", "https://")):
        raise InputError("MLFLOW_TRACKING_URI names a server, which has its own web page")
    with explained():
        runs = Runs(store)
        experiment = runs.client.get_experiment_by_name(runs.name)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another") from None
    os.environ.update(OFF, _MLFLOW_SERVER_FILE_STORE=runs.uri)  # as `mlflow server` tells its workers
    os.environ.update(_MLFLOW_SERVER_ARTIFACT_ROOT=(store.local / "mlflow-artifacts").as_uri())
    import uvicorn

    app = without_assistant()
    page = f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning" if experiment else ""
    print(f"MLflow is at http://127.0.0.1:{port}{page} until Ctrl-C", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
