"""Where a folder's MLflow runs are."""

import logging
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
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
        try:
            self.client = imported().MlflowClient(self.uri)
        except Exception as error:
            if self.artifacts and re.search("out-of-date database schema|locate revision", str(error)):
                raise _unusable(store.local / "mlflow.db", "of another version of MLflow") from None
            raise

    def _database(self, create: bool) -> str:
        if not (database := self.store.local / "mlflow.db").exists():
            if not create:
                raise InputError(f"there is no {database}; `cyscan sync` makes it, or set MLFLOW_TRACKING_URI")
            staging = self.store.local / "staging"  # a run's, which is cleared however it ends
            with published(database, staging if staging.is_dir() else database.parent) as draft:
                _make_empty(draft)
                imported().MlflowClient(_sqlite(draft)).create_experiment(self.name, self.artifacts, KIND)
        try:
            _follow_move(database, str(self.artifacts))
        except sqlite3.OperationalError:  # it is read-only, or busy
            pass
        except sqlite3.DatabaseError as error:
            raise _unusable(database, f"damaged ({error})") from None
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


def _make_empty(database: Path) -> None:
    """MLflow takes seconds to make its tables, so the user's cache keeps a copy of them."""
    from cyscan.catalogs.public import cache_folder

    kept = cache_folder() / "mlflow" / f"empty-{imported().__version__}.db"
    try:
        shutil.copyfile(kept, database)
    except OSError:
        imported().MlflowClient(_sqlite(database))
        with suppress(OSError), published(kept, kept.parent) as draft:
            shutil.copyfile(database, draft)


def _unusable(database: Path, cause: str) -> CyscanError:
    return CyscanError(f"{database} is {cause}; delete it, and `cyscan sync` makes it anew")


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
