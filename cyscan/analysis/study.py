"""Run a job, and read its study, from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyscan.analysis.export import WRITERS, format_of, frame, new_file
from cyscan.analysis.query import Query
from cyscan.analysis.shards import batched
from cyscan.errors import InputError
from cyscan.store.expressions import Terms
from cyscan.store.places import Location
from cyscan.store.study import MAIN, StudyStore

if TYPE_CHECKING:
    import dask.dataframe
    import pandas

    from cyscan.metrics.metric import FittedMetric
    from cyscan.sampling.points import Points


class Study:
    """The finished shards of a scan, which may still be running."""

    def __init__(self, store: StudyStore) -> None:
        self.store, self.name = store, store.header["name"]

    def __repr__(self) -> str:
        return f"<Study {self.name} in {self.store.folder}{': unfinished' * (not self.complete)}>"

    @property
    def complete(self) -> bool:
        return not self.store.unfinished()

    def counts(self) -> dict[str, int]:
        """The numbers of `rows`, and of those `ok`, `skipped` and `failed`."""
        return self.store.counts()

    def table(self, name: str | None = None, **options: Any) -> "pandas.DataFrame":
        """A table, or what `cyscan query` gives with the same options.

        They are `where`, `columns`, `sort`, `limit`, `group`, `aggregate`, `having` and `run`.
        """
        self._warn_if_unfinished()
        return frame(self.query(name, **options).table())

    def export(self, path: str | os.PathLike[str], name: str | None = None, **options: Any) -> None:
        """Stream what `table` would give into a new .csv, .json or .parquet file."""
        self._warn_if_unfinished()
        write, query = WRITERS[format_of(path)], self.query(name, **options)
        with new_file(path) as out:
            write(query.batches(), query.schema, out)

    def query(
        self, name: str | None = None, *, where: str | None = None, run: str | None = None, **options: Any
    ) -> Query:
        """The same, not yet computed: its `batches()` are Arrow tables. `run` keeps the rows of that MLflow run."""
        if run is None or not (found := self._run(run))["row"]:
            return Query(self.store, name or MAIN, where, **options)
        name, rows = name or found["table"], f"id == {found['row']!r}"
        if name == found["table"]:
            rows += f" and metric_key == {found['metric_key']!r}"
        Query(self.store, name, where)  # by itself, for its errors
        return Query(self.store, name, f"{rows} and ({where})" if where else rows, **options)

    def dask(self, name: str = MAIN, *, where: str | None = None) -> "dask.dataframe.DataFrame":
        """A lazy table for studies larger than memory."""
        import dask
        import dask.dataframe

        self._warn_if_unfinished()
        query = Query(self.store, name, where)
        batches = batched(self.store, [query.name], self.store.finished_shards()) or [[]]
        with dask.config.set({"dataframe.convert-string": False}):  # it would turn the lists into text
            empty = frame(query.schema.empty_table())
            return dask.dataframe.from_map(_partition, batches, args=(self.store, name, where), meta=empty)

    def metric(self, row: str | None = None, *, run: str | None = None) -> "FittedMetric":
        """The metric of the row with this `id`, or with this `metric_key` in any table, or of an MLflow run."""
        from cyscan.store.metrics import load_metric

        if (row is None) == (run is None):
            raise InputError("give either a row's id or a run's")
        if run is not None and not (row := self._run(run)["metric_key"]):
            raise InputError(f"{run} is the run of the whole study, and has no metric")
        is_key = str(row).isalnum() and (self.store.part("metrics", str(row)) / "zarr.json").exists()
        key = str(row) if is_key or run else self._row(str(row), "metric_key")["metric_key"]
        return load_metric(self.store.part("metrics", key))

    def points(self, row: str) -> "Points":
        """The sample on which that row was measured, on the row's own triangulation and with its Kahler class."""
        from cyscan.catalogs.geometry_file import geometry_from_json
        from cyscan.store.arrays import Group
        from cyscan.store.points import load_points

        values = self._row(row, "points_key")
        folder = self.store.part("points", values["points_key"])
        own = ("kahler_moduli", "cones", "basis") if values["cones"] else ("kahler_moduli",)
        geometry = Group(folder, "points").attributes["geometry"] | {name: values[name] for name in own}
        return load_points(folder, geometry_from_json(geometry))

    def runs(self, filter: str = "", *, sort: Terms = None, limit: int | None = None) -> list[dict[str, Any]]:
        """The study's MLflow runs. `filter` and `sort` are in MLflow's syntax."""
        from cyscan.scan.tracking.run_search import find_runs

        return find_runs(self.store, filter, sort, limit)

    def sync(self) -> dict[str, Any]:
        """Rebuild MLflow from the store. Returns the `run_id`, and how many runs were `added`, `updated`, `removed`."""
        from cyscan.scan.tracking.tracker import sync

        return sync(self.store)

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write the HTML report, by default as report.html in the study, and log it to MLflow."""
        from cyscan.analysis.report.saving import write_report

        path, _, warning = write_report(self.store, out)
        if warning:
            warnings.warn(warning, stacklevel=2)
        return path

    def _run(self, run_id: str) -> dict[str, Any]:
        from cyscan.scan.tracking.run_search import find_run

        return find_run(self.store, run_id)

    def _row(self, row: str, key: str) -> dict[str, Any]:
        if key in self.store.schema().names:
            for values in Query(self.store, MAIN, f"id == {str(row)!r} and {key} != none", limit=1).table().to_pylist():
                return values
        raise InputError(f"the study has no row {row!r} with stored {key.removesuffix('_key')}")

    def _warn_if_unfinished(self) -> None:
        if warning := self.store.unfinished():
            warnings.warn(warning, stacklevel=3)


def _partition(
    shards: Sequence[int], store: StudyStore, name: str, where: str | None, columns: list[str]
) -> "pandas.DataFrame":
    """Dask names the columns that it needs, which may be none."""
    query = Query(store, name, where, columns or "id")
    return frame(query.read(shards) if shards else query.schema.empty_table())[columns]


def open_study(folder: Location) -> Study:
    return Study(StudyStore(folder))


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    out: Location,
    *,
    workers: int | None = None,
    address: str | None = None,
    retry_failed: bool = False,
    replace: bool = False,
) -> Study:
    """Run, resume or extend a job, given as a file or as its keys. Ray starts by itself unless `address` is given."""
    from cyscan.scan.driver import run_plan
    from cyscan.scan.plan import Plan

    return Study(run_plan(Plan.of(job), out, workers, address, retry_failed, replace))
