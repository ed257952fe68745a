"""The folder of one scan, on a file system or on S3."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cyscan.errors import InputError, StoreError, suggestion
from cyscan.identity import digest
from cyscan.store.faults import ScanStopped, Unavailable
from cyscan.store.folders import new_folder
from cyscan.store.format import NotStored, sealed, unsealed
from cyscan.store.places import Location, Place, listing, locked, place, publishing, remove_file, remove_folder
from cyscan.store.tables import CHOICES, note_of, open_rows, schema_of, write_rows

MAIN = "main"
STATUSES = ("ok", "skipped", "failed")
HEADER, SPARE_HEADER = "study.json", "study.spare.json"
SHARDS_PER_FOLDER = 1000
SHARD_FILE = re.compile(r"[0-9]{6}/([0-9]{9})\.parquet")

# What a later run needs to use a row again; docs/store.md explains them.
MAIN_BOOKKEEPING = {"_family": "int", "_entry": "str", "_member": "int", "_done": "str", "_stopped": "str"}
MAIN_BOOKKEEPING |= {"_parts": "str", "_replaced": "str"}
BOOKKEEPING = {"_row": "int"}


class StudyStore:
    def __init__(self, location: Location) -> None:
        self.folder = place(location)
        self.used: set[str] = set()  # the parts that `cached` has given out, by their names in the study
        self._staging = self.folder / "staging"
        self._sign = self.folder / HEADER  # the file whose presence shows that the store is there

    @property
    def path(self) -> Path:
        if not isinstance(self.folder, Path):
            raise InputError(f"this needs a folder on a file system, not {self.folder}")
        return self.folder

    @property
    def local(self) -> Path:
        """The folder or, for a study on S3, one in the user's cache."""
        from cyscan.catalogs.public import cache_folder

        return self.folder if isinstance(self.folder, Path) else cache_folder() / "studies" / self.header["uuid"]

    @property
    def exists(self) -> bool:
        return (self.folder / HEADER).exists()

    @cached_property
    def header(self) -> dict[str, Any]:
        try:
            return self.read_record(HEADER)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.folder} holds no study; `cyscan run JOB --out DIR` makes one") from None

    def read_record(self, name: str) -> dict[str, Any]:
        try:
            record = json.loads((self.folder / name).read_bytes())
        except ValueError as error:
            raise StoreError(f"{self.folder / name} is damaged: {error}") from None
        return unsealed(record, self.folder / name)

    def write_record(self, name: str, record: Mapping[str, Any]) -> dict[str, Any]:
        """JSON with a checksum. Returns what a reader will find."""
        with self.publishing(self.folder / name) as draft:
            draft.write_text(json.dumps(record := sealed(record), indent=1))
        return {key: value for key, value in record.items() if key != "checksum"}

    def write_header(self, header: Mapping[str, Any]) -> None:
        """Twice, since nothing can be read or resumed without it."""
        for name in (SPARE_HEADER, HEADER):
            self.header = self.write_record(name, header)

    def _mend_header(self, new: Mapping[str, Any]) -> None:
        copies, damage = [], None
        for name in (HEADER, SPARE_HEADER):
            try:
                copies.append(self.read_record(name))
            except StoreError as error:
                damage = damage or error
            except FileNotFoundError:
                pass
        if damage and not copies:
            raise damage
        if len(copies) == 2:
            self.header = copies[0]
        else:
            own = {"cyscan": version("cyscan"), "uuid": uuid.uuid4().hex, "edition": 1}
            self.write_header(copies[0] if copies else {**own, **new})

    @contextmanager
    def driven(self, header: Mapping[str, Any]) -> Iterator[None]:
        """Hold the study, which is made with this header if it is new.

        The run puts a sign of its own into the study, and nothing is written from where that is not seen. So a folder
        that only has the same name is never written to, and a run that has lost its lock stops.
        """
        if not any((self.folder / name).exists() for name in (HEADER, SPARE_HEADER, "study.lock")):
            if isinstance(self.folder, Path):
                new_folder(self.folder)
            elif any(listing(self.folder)):
                raise InputError(f"{self.folder} is not empty; name another prefix, or delete this one")
        with locked(self.folder / "study.lock", wait=False) as got:
            if not got:
                raise InputError(f"{self.folder} is being written by another run")
            with suppress(FileNotFoundError, StoreError):
                self.read_record(HEADER)  # a later format is refused before anything is changed
            remove_folder(self._staging)
            with publishing(sign := self._staging / f"run-{uuid.uuid4().hex}", self._staging) as draft:
                draft.touch()
            before, self._sign = self._sign, sign
            try:
                self._mend_header(header)
                yield
            finally:
                self._sign = before
                with suppress(OSError):
                    if sign.exists():
                        remove_folder(self._staging)

    def check(self) -> None:
        """Raise Unavailable if the study is not to be seen from here, as when its disk is not mounted."""
        if self._sign.exists():
            return
        try:
            others = [name for name, _ in listing(self._staging) if name.startswith("run-")]
        except OSError:
            others = []
        if self._sign.name.startswith("run-") and others and self._sign.name not in others:
            raise ScanStopped(f"another run has taken over {self.folder}")
        raise Unavailable(f"cannot see the study in {self.folder}")

    def probe(self) -> None:
        """Raise an OSError unless this process can write to the study."""
        with self.publishing(file := self._staging / uuid.uuid4().hex) as draft:
            draft.write_bytes(bytes(2**16))
        remove_file(file)

    @contextmanager
    def publishing(self, target: Place) -> Iterator[Path]:
        """A local path at which to write a file or a Zarr group, which then appears at `target` whole or not at all."""
        self.check()
        with publishing(target, self._staging) as draft:
            yield draft
            self.check()

    def part(self, kind: str, key: str) -> Place:
        """The folder of a Zarr group, such as a sample or a metric."""
        return self.folder / kind / key[:2] / key

    def cached[T](self, folder: Place, load: Callable[[Any], T], make: Callable[[Path], None]) -> T:
        """What is in a part's folder, made first if it is missing or damaged. So rows report what the store holds.

        While one process makes it the others wait, but only once: were it to fail, they would fail one after another.
        """
        name = str(folder).removeprefix(f"{self.folder}/")

        def loaded() -> T:
            found = load(folder)
            self.used.add(name)
            return found

        for _ in range(2):  # what was just written may have been read while the disk was away
            with suppress(StoreError, NotStored):
                return loaded()
            self.check()
            with ExitStack() as stack:
                claim = self._staging / f"{digest(name)}.claim"
                if not (first := stack.enter_context(locked(claim, wait=False))):
                    with locked(claim, wait=True):
                        pass
                with suppress(StoreError, NotStored):
                    return loaded()
                if first:
                    remove_folder(folder)
                with self.publishing(folder) as draft:
                    make(draft)
                if isinstance(claim, Path):
                    remove_file(claim)
        return loaded()

    def schema(self, table: str = MAIN) -> pa.Schema:
        tables = self.header["tables"]
        if table not in tables:
            raise InputError(f"the study has no table {table!r}; {suggestion(table, tables)}")
        choices = {CHOICES: " ".join(STATUSES)} if table == MAIN else {}
        return pa.schema(f.with_metadata(choices) if f.name == "status" else f for f in schema_of(tables[table]))

    def shard_path(self, index: int, table: str = MAIN) -> Place:
        return self.folder / "tables" / table / f"{index // SHARDS_PER_FOLDER:06d}" / f"{index:09d}.parquet"

    def finished_shards(self) -> list[int]:
        return sorted(self.shard_sizes(MAIN))

    def shard_sizes(self, table: str) -> dict[int, int]:
        """The bytes of each file of a table."""
        files = ((SHARD_FILE.fullmatch(name), stamp) for name, stamp in listing(self.folder / "tables" / table))
        return {int(name[1]): int(stamp.split()[0]) for name, stamp in files if name}

    def open_shard(self, index: int, table: str = MAIN) -> pq.ParquetFile:
        """The file, once it is known to be whole and to belong here. It also has the columns of the bookkeeping."""
        path = self.shard_path(index, table)
        note = note_of(file := open_rows(path))
        if (note["study"], note["shard"], note["table"]) != (self.header["uuid"], index, table):
            raise StoreError(f"{path} is damaged, since it belongs elsewhere; run the job again to recompute it")
        if note["edition"] > self.header["edition"]:
            raise StoreError(f"a run has changed {self.folder} since it was opened; open it again")
        return file

    def unfinished(self) -> str:
        """A warning, if the tables are not whole."""
        done, shards = len(self.finished_shards()), self.header["shards"]
        if done >= shards:
            return ""
        before = "".join(f"; rows from before are in {store.folder}" for store in self.earlier()[:1])
        return f"the scan is not finished: {done} of {shards} shards{before}"

    def earlier(self) -> list["StudyStore"]:
        """The shards that were set aside to be extended or redone, as studies of their own. The newest come first."""
        names = (re.fullmatch(r"([0-9]+)/study\.json", name) for name, _ in listing(self.folder / "earlier"))
        numbers = sorted((int(name[1]) for name in names if name), reverse=True)
        return [StudyStore(self.folder / "earlier" / str(number)) for number in numbers]

    def counts(self) -> dict[str, int]:
        from cyscan.store.health import shard_notes

        counts = sum((Counter(note["counts"]) for note in shard_notes(self).values()), Counter[str]())
        self.check()  # with the store away, they would be zero
        return {"rows": counts.total(), **{status: counts[status] for status in STATUSES}}

    def write_shard(self, index: int, tables: Mapping[str, Sequence[Mapping[str, Any]]], **note: Any) -> Counter[str]:
        """The main table's file is written last, and marks the shard finished. Returns the counts of its rows."""
        rows, header = tables.get(MAIN, ()), self.header
        counts = Counter(row["status"] for row in rows)
        parts = sorted({part for row in rows for part in (row.get("_parts") or "").split()})
        note |= {"study": header["uuid"], "edition": header["edition"], "shard": index}
        for table in sorted(header["tables"], key=MAIN.__eq__):
            columns = header["tables"][table] | (MAIN_BOOKKEEPING if table == MAIN else BOOKKEEPING)
            own = {"table": table} | ({"counts": counts, "parts": parts} if table == MAIN else {})
            with self.publishing(self.shard_path(index, table)) as draft:
                write_rows(draft, tables.get(table, ()), schema_of(columns), note | own)
        return counts
