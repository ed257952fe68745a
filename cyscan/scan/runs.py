"""Where a folder's MLflow runs are, and how to search them."""

import logging
import os
import re
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cyscan.errors import CyscanError, InputError
from cyscan.store.folders import published
from cyscan.store.study import StudyStore

PAGE = 1000
KIND = {"mlflow.experimentKind": "custom_model_development"}  # or MLflow's page opens on its views for language models
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # MLflow would repeat a POST whose answer was lost, and so double a run
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a pooled connection would outlive a study that is deleted
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def imported() -> Any:
    os.environ.update({name: os.environ.get(name, value) for name, value in DEFAULTS.items()} | PRIVATE)
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.CRITICAL)
    return mlflow


def one_line(error: Exception) -> str:
    """
    >>> one_line(OSError("no answer\\n from https://me:secret@host"))
    'no answer from https://host'
    """
    return re.sub(r"://[^/\s]*@", "://", " ".join(str(error).split()))[:400] or type(error).__name__


@contextmanager
def explained() -> Iterator[None]:
    """MLflow's errors, and those of its database and its artifact store, as cyscan's."""
    try:
        yield
    except CyscanError:
        raise
    except OSError as error:  # which may be the study's
        raise CyscanError(one_line(error)) from None
    except Exception as error:
        bad_input = getattr(error, "error_code", None) == "INVALID_PARAMETER_VALUE"
        raise (InputError if bad_input else CyscanError)(f"MLflow: {one_line(error)}") from None


class Runs:
    """The runs of one folder: at MLFLOW_TRACKING_URI, or else in its own database, which `create` makes if need be."""

    def __init__(self, store: StudyStore, create: bool = False) -> None:
        self.store, self.uuid, self.uri = store, store.header["uuid"], os.environ.get("MLFLOW_TRACKING_URI", "")
        self.name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "cyscan"
        self.artifacts = None if self.uri else (store.local / "mlflow-artifacts").as_uri()
        self.uri = self.uri or self._database(create)
        self.client = imported().MlflowClient(self.uri)

    def _database(self, create: bool) -> str:
        if not (database := self.store.local / "mlflow.db").exists():
            if not create:
                raise InputError(f"there is no {database}; `cyscan sync` makes it, or set MLFLOW_TRACKING_URI")
            with published(database, database.parent) as draft:  # MLflow cannot open one that was cut off halfway
                imported().MlflowClient(_sqlite(draft)).create_experiment(self.name, self.artifacts, KIND)
        try:
            _follow_move(database, str(self.artifacts))
        except sqlite3.OperationalError:  # it is read-only, or busy
            pass
        except sqlite3.DatabaseError as error:
            raise CyscanError(f"{database} is damaged ({error}); delete it, and `cyscan sync` makes it anew") from None
        return _sqlite(database)

    def search(self, condition: str = "", order: Sequence[str] = (), page: int = PAGE) -> Iterator[Any]:
        """Page after page. A page is an offset, so runs that are added meanwhile can bring one round again."""
        if (experiment := self.client.get_experiment_by_name(self.name)) is None:
            return
        condition = f"tags.`cyscan.study` = '{self.uuid}'" + f" and {condition}" * bool(condition)
        options = {"max_results": min(page, PAGE), "order_by": list(order) or ["start_time"]}
        token, seen = None, set[str]()
        while True:
            found = self.client.search_runs([experiment.experiment_id], condition, page_token=token, **options)
            yield from (run for run in found if run.info.run_id not in seen)
            seen.update(run.info.run_id for run in found)
            if not (token := found.token):
                return


def _sqlite(database: Path) -> str:
    import sqlalchemy

    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow keeps absolute paths, and has no call to change them. A copied study would write into the original."""
    with closing(sqlite3.connect(database)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE '%/mlflow-artifacts'"
        for (old,) in connection.execute(query).fetchall():
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")) * (old != artifacts):
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, artifacts))


def find_runs(
    store: StudyStore, condition: str = "", sort: Sequence[str] = (), limit: int | None = None
) -> list[dict[str, Any]]:
    """The folder's runs as plain values. `condition` and `sort` are in MLflow's syntax."""
    if limit is not None and limit < 0:
        raise InputError(f"the limit cannot be negative, as {limit} is")
    with explained():
        runs = Runs(store)
        _check_filter(condition := condition.strip())
        found = runs.search(condition, sort, limit or PAGE)
        return [_plain(store, run) for _, run in zip(range(sys.maxsize if limit is None else limit), found)]


def _check_filter(condition: str) -> None:
    """By itself, so that it cannot reach past the study's own clause, and a message speaks of it alone."""
    from mlflow.utils.search_utils import SearchUtils

    try:
        SearchUtils.parse_search_filter(condition)
    except Exception as error:  # the parser also runs off the end of some
        example = "metrics.sigma < 0.05 and params.source = 'bicubic'"
        raise InputError(f"MLflow cannot read the filter ({one_line(error)}); one looks like: {example}") from None


def find_run(store: StudyStore, run_id: str) -> dict[str, Any]:
    found = find_runs(store, f"attributes.run_id = '{run_id}'") if re.fullmatch(r"[\w-]+", run_id) else []
    if not found:
        raise InputError(f"the study has no run {run_id!r}; `cyscan runs` lists them")
    return found[0]


def _plain(store: StudyStore, run: Any) -> dict[str, Any]:
    tags = {name: run.data.tags.get(f"cyscan.{name}") for name in ("table", "row", "metric_key")}
    model = tags["metric_key"] and str(store.part("metrics", tags["metric_key"]))
    facts = {"run_id": run.info.run_id, "name": run.info.run_name, "status": run.info.status}
    return facts | {"params": run.data.params, "metrics": run.data.metrics} | tags | {"model": model}
