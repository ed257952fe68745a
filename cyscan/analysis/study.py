"""Run a job, and read its study, from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cyscan.analysis.query import Query
from cyscan.errors import InputError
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

    def table(
        self,
        name: str = MAIN,
        *,
        where: str | None = None,
        columns: str | Sequence[str] | None = None,
        sort: str | Sequence[str] = (),
        limit: int | None = None,
    ) -> "pandas.DataFrame":
        """A table, or the part of it that `cyscan query` gives with the same options."""
        self._warn_if_unfinished()
        names, keys = ([given] if isinstance(given, str) else given or () for given in (columns, sort))
        return _frame(Query(self.store, name, where, names, keys, limit).table())

    def dask(self, name: str = MAIN, *, where: str | None = None) -> "dask.dataframe.DataFrame":
        """A lazy table with a partition per shard, for studies larger than memory."""
        import dask
        import dask.dataframe

        self._warn_if_unfinished()
        empty = _frame(self.store.schema(name).empty_table())
        paths: Sequence[Path | None] = Query(self.store, name, where).paths() or (None,)
        with dask.config.set({"dataframe.convert-string": False}):  # it would turn the lists into text
            return dask.dataframe.from_map(_partition, paths, args=(self.store, name, where), meta=empty)

    def metric(self, row: str) -> "FittedMetric":
        """The metric of the row with this `id`."""
        from cyscan.store.metrics import load_metric

        return load_metric(self.store.part("metrics", self._row(row, "metric_key")["metric_key"]))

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

    def runs(self, filter: str = "") -> list[dict[str, Any]]:
        """The study's MLflow runs, in MLflow's filter syntax."""
        from cyscan.scan.tracking import find_runs

        return find_runs(self.store, filter)

    def _row(self, row: str, key: str) -> dict[str, Any]:
        if key in self.store.schema().names:
            for values in Query(self.store, MAIN, f"id == {str(row)!r} and {key} != none", limit=1).table().to_pylist():
                return values
        raise InputError(f"the study has no row {row!r} with stored {key.removesuffix('_key')}")

    def _warn_if_unfinished(self) -> None:
        if warning := self.store.unfinished():
            warnings.warn(warning, stacklevel=3)


def _partition(
    path: Path | None, store: StudyStore, name: str, where: str | None, columns: Any = None
) -> "pandas.DataFrame":
    single = isinstance(columns, str)
    query = Query(store, name, where, [columns] if single else columns)
    frame = _frame(query.read(path) if path else query.schema.empty_table())
    return frame[columns] if columns is not None else frame


def _frame(table: pa.Table) -> "pandas.DataFrame":
    """Whole numbers and truth values stay so where some are missing, and lists are Python's."""
    import pandas

    lists = [field.name for field in table.schema if pa.types.is_list(field.type)]
    kinds = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
    frame = table.drop_columns(lists).to_pandas(types_mapper=kinds.get)
    return frame.assign(**{name: pandas.Series(table[name].to_pylist(), dtype=object) for name in lists})[
        table.column_names
    ]


def open_study(folder: str | os.PathLike[str]) -> Study:
    return Study(StudyStore(folder))


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    address: str | None = None,
) -> Study:
    """Run or resume a job, given as a file or as its keys. Ray starts by itself unless `address` names a cluster."""
    from cyscan.scan.driver import run_plan
    from cyscan.scan.plan import Plan

    return Study(run_plan(Plan.of(job), out, workers, address))
