"""Rows of an earlier study, as `cyscan query --out FILE.parquet` writes them, as the geometries of a job."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from cyscan.catalogs.documents import Integer, Model, Real, validate
from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.catalogs.sources import opened, reading, without_query
from cyscan.errors import InputError, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import digest
from cyscan.scan.job import Kahler, rounded

ROW_LABELS = {"name": str, "cicy": int, "triangulation": int}
ADVICE = "`cyscan query DIR --out FILE.parquet` writes such a file, with the main table and no --columns"


class ExportedRow(Model):
    model_config = ConfigDict(extra="ignore")

    id: str
    source: str
    seed: Annotated[Integer, Field(ge=0, lt=2**63)]
    kahler_moduli: list[Real] | None
    configuration: Any
    rays: Any
    cones: Any
    basis: Any
    name: str | None = None
    cicy: Integer | None = None
    triangulation: Integer | None = None

    @model_validator(mode="after")
    def _has_a_geometry(self) -> Self:
        if not (self.configuration or self.rays) or not self.kahler_moduli:
            raise InputError(f"{self.source} has no topology; leave such rows out, with --where \"status == 'ok'\"")
        return self

    @property
    def geometry(self) -> dict[str, Any]:
        """The keys of a geometry file, without the class."""
        fan = {"rays": self.rays, "cones": self.cones, "basis": self.basis}
        return {"configuration": self.configuration} if self.configuration else fan

    @property
    def labels(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seed", *ROW_LABELS)}

    def content(self, kahler: Kahler) -> list[Any]:
        """All that decides its rows in a job with these classes, but for the seed."""
        return [self.geometry, None if kahler.model_fields_set - {"margin"} else self.kahler_moduli]

    def manifold(self) -> CalabiYau:
        """The row's `id` shows whether it is the same one, with the same equations and class."""
        manifold = geometry_from_json(self.geometry | {"kahler_moduli": self.kahler_moduli}, self.seed)
        if digest(manifold.key, rounded(manifold.kahler_class())) != self.id:
            raise InputError(
                f"{self.source} is not the manifold that its row describes: the row was edited or rounded, or its "
                "polynomials were given, which a table does not hold. Name it under `list` instead"
            )
        return manifold

    def members(self) -> list[Any]:
        return [(self.manifold, {})]


def read_rows(location: str, kahler: Kahler) -> Iterator[ExportedRow]:
    """Each manifold and class once; or each manifold once, if the job has classes of its own."""
    import pyarrow.parquet as pq

    if not without_query(location).lower().endswith(".parquet"):
        raise InputError(f"rows: the name {location} does not end in .parquet; {ADVICE}")
    seen, fields = set(), ExportedRow.model_fields
    with reading(location), opened(location, "rb") as stream:
        names = (file := pq.ParquetFile(stream)).schema_arrow.names
        if missing := [name for name, field in fields.items() if field.is_required() and name not in names]:
            raise InputError(f"it has no column {missing[0]!r}; {ADVICE}, from a study with the stage topology")
        batches = file.iter_batches(1024, columns=[name for name in fields if name in names], use_threads=False)
        for number, values in enumerate((values for batch in batches for values in batch.to_pylist()), start=1):
            with located(f"row {number}"):
                row = validate(ExportedRow, values)
                if row.name is not None:  # it came from a `list`, which is short and may have had polynomials
                    row.manifold()
            if (key := digest(row.content(kahler), row.seed)) not in seen:
                seen.add(key)
                yield row
