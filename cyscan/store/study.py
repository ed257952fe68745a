"""The folder of one scan."""

import json
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from cyscan.errors import InputError, StoreError, suggestion
from cyscan.identity import digest
from cyscan.store.folders import FORMAT, check_format, new_folder, published
from cyscan.store.tables import open_rows, read_rows, schema_of, write_rows

T = TypeVar("T")

MAIN = "main"
STATUSES = ("ok", "skipped", "failed")
SHARDS_PER_FOLDER = 1000


class StudyStore:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Path(path).expanduser().absolute()

    @property
    def exists(self) -> bool:
        return (self.folder / "study.json").is_file()

    @cached_property
    def header(self) -> dict[str, Any]:
        if not self.exists:
            raise InputError(f"{self.folder} holds no study; `cyscan run JOB --out DIR` makes one")
        try:
            header = json.loads((self.folder / "study.json").read_bytes())
            version, checksum = header["format"], header.pop("checksum", None)
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{self.folder / 'study.json'} is damaged: {error}") from None
        check_format(version, self.folder)
        if checksum != digest(header):
            raise StoreError(f"{self.folder / 'study.json'} is damaged: its checksum does not match")
        return header

    @contextmanager
    def driven(self, header: Mapping[str, Any]) -> Iterator[None]:
        """Hold the study, which is made if it is new. The lock ends with the process, however that ends."""
        from filelock import FileLock, Timeout

        if not (self.folder / "study.lock").exists() and not self.exists:
            new_folder(self.folder)
        lock = FileLock(self.folder / "study.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.folder} is being written by another run") from None
        try:
            if not self.exists:
                header = {"format": FORMAT, "cyscan": version("cyscan"), "uuid": uuid.uuid4().hex, **header}
                with self.publishing(self.folder / "study.json") as draft:
                    draft.write_text(json.dumps({**header, "checksum": digest(header)}, indent=1))
            yield
        finally:
            shutil.rmtree(self.folder / "staging", ignore_errors=True)
            lock.release()

    def publishing(self, target: Path) -> AbstractContextManager[Path]:
        return published(target, self.folder / "staging")

    def part(self, kind: str, key: str) -> Path:
        """The folder of a sample or a metric."""
        return self.folder / kind / key[:2] / key

    def cached(self, folder: Path, load: Callable[[Path], T], make: Callable[[Path], None]) -> T:
        """What is in the folder, made first if it is missing or damaged. So rows report what the store holds."""
        if folder.exists():
            try:
                return load(folder)
            except (StoreError, InputError):
                shutil.rmtree(folder, ignore_errors=True)
        with self.publishing(folder) as draft:
            make(draft)
        return load(folder)

    def schema(self, table: str = MAIN) -> pa.Schema:
        tables = self.header["tables"]
        if table not in tables:
            raise InputError(f"the study has no table {table!r}; {suggestion(table, tables)}")
        return schema_of(tables[table])

    def shard_path(self, index: int, table: str = MAIN) -> Path:
        return self.folder / "tables" / table / f"{index // SHARDS_PER_FOLDER:06d}" / f"{index:09d}.parquet"

    def finished_shards(self) -> list[int]:
        return sorted(int(path.stem) for path in (self.folder / "tables" / MAIN).glob(f"*/{'[0-9]' * 9}.parquet"))

    def discard_damaged(self) -> list[int]:
        """Mark as unfinished, and return, the shards of which some table's file is missing or damaged."""
        damaged, tables = [], self.header["tables"]
        for shard in self.finished_shards():
            try:
                for table in tables:
                    open_rows(self.shard_path(shard, table))
            except StoreError:
                self.shard_path(shard).unlink()
                damaged.append(shard)
        return damaged

    def unfinished(self) -> str:
        """A warning, if the tables are not whole."""
        done, shards = len(self.finished_shards()), self.header["shards"]
        return f"the scan is not finished: {done} of {shards} shards" * (done < shards)

    def counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for shard in self.finished_shards():
            found = read_rows(self.shard_path(shard), ["status"])["status"].value_counts().to_pylist()
            counts.update({item["values"]: item["counts"] for item in found})
        return {"rows": counts.total(), **{status: counts[status] for status in STATUSES}}

    def write_shard(self, index: int, tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
        """The main table's file is written last, and marks the shard finished."""
        for table in sorted(self.header["tables"], key=MAIN.__eq__):
            with self.publishing(self.shard_path(index, table)) as draft:
                write_rows(draft, tables.get(table, ()), self.schema(table))
