"""Take one row through a job's stages. What a study has of it is used, and the outcome is as if all had just run."""

import json
import traceback
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from cyscan.arrays import Floats
from cyscan.errors import CyscanError, InputError, OutOfScope, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.scan.plan import Plan
from cyscan.scan.reuse import Result
from cyscan.scan.stages import Row
from cyscan.store.filters import Condition
from cyscan.store.study import MAIN, StudyStore
from cyscan.store.tables import checked, schema_of

OUTCOME = ("status", "reason", "traceback")


def outcome(error: Exception) -> dict[str, Any]:
    """The columns of a row that this error ended."""
    text = " ".join(str(error).split()).encode(errors="replace").decode()
    if isinstance(error, CyscanError):
        return {"status": "skipped" if isinstance(error, OutOfScope) else "failed", "reason": text}
    trace = "".join(traceback.format_exception(error)).encode(errors="replace").decode()
    return {"status": "failed", "reason": f"{type(error).__name__}: {text}"[:1000], "traceback": trace}


class Pipeline:
    def __init__(self, plan: Plan, store: StudyStore) -> None:
        self.plan, self.store, self.stages = plan, store, plan.stages()
        schema = schema_of(plan.tables[MAIN])
        self._gates = {name: Condition(text, schema) for name, text in plan.gates.items()}
        self.blank = dict.fromkeys(plan.tables[MAIN]) | {"status": "ok", "_done": "", "_stopped": None, "_parts": ""}
        writers = {column: name for name, stage in self.stages.items() for column in stage.columns}
        self._replaced = {  # the columns of each stage that a later one writes too
            name: [column for column in stage.columns if writers[column] != name] for name, stage in self.stages.items()
        }

    def row(self, manifold: CalabiYau, t: Floats, result: Result) -> Row:
        plan, views = self.plan, (MappingProxyType(result.values), MappingProxyType(result.tables))
        return Row(manifold, t, plan.job.seed, *views, self.store, plan.options, plan.job.kahler, plan.folder)

    def due(self, result: Result, stored: Result | None) -> Iterator[tuple[int, str]]:
        """Each stage that must be run, with its number. The caller runs it, or records why not, before the next.

        One that is not ok holds up only those that need it, so a new stage costs no stored result. The first such
        outcome is the row's.
        """
        values, done, first = result.values, list[str](), dict[str, Any]()
        had = stored.values["_done"].split() if stored else ()
        for number, (name, stage) in enumerate(self.stages.items()):
            try:
                if any(need not in done for need in stage.needs) or not self._passes(name, values):
                    continue
            except InputError as error:
                values |= outcome(InputError(f"{name}: where: {error}"))
            else:
                if stored and name in had:
                    self._take(name, stored, result)
                elif stored and name == stored.values["_stopped"]:
                    values |= {column: stored.values[column] for column in OUTCOME}
                else:
                    yield number, name
            if values["status"] != "ok":
                first = first or {"_stopped": name, **{column: values[column] for column in OUTCOME}}
                values |= dict.fromkeys(OUTCOME) | {"status": "ok"}
                continue
            done.append(name)
            if self._replaced[name]:
                own = {name: {column: values[column] for column in self._replaced[name]}}
                values["_replaced"] = json.dumps(json.loads(values.get("_replaced", "{}")) | own)
        values |= first | {"_done": " ".join(done)}

    def _passes(self, name: str, values: Mapping[str, Any]) -> bool:
        return name not in self._gates or self._gates[name].holds(values)

    def _take(self, name: str, stored: Result, result: Result) -> None:
        stage = self.stages[name]
        result.values |= {column: stored.values[column] for column in stage.columns}
        result.values |= json.loads(stored.values["_replaced"] or "{}").get(name, {})
        _note_parts(result, set(stored.values["_parts"].split()))
        for table, columns in stage.tables.items():
            result.tables[table] = [{column: row[column] for column in columns} for row in stored.tables.get(table, ())]

    def run(self, name: str, row: Row, result: Result) -> None:
        """The result is changed only if all goes well."""
        stage = self.stages[name]
        self.store.used.clear()
        if not isinstance(given := stage.function(row, **self.plan.options[name]), Mapping):
            raise InputError(f"{name}: a stage returns a dictionary of its columns, not {given!r:.80}")
        own = {column: value for column, value in given.items() if column not in stage.tables}
        own = own if ":" not in name else self._checked(name, own, stage.columns, MAIN)
        tables = {
            table: [self._checked(name, more, columns, table) for more in given.get(table, ())]
            for table, columns in stage.tables.items()
        }
        result.values |= own
        result.tables |= tables
        _note_parts(result, self.store.used)

    def _checked(
        self, stage: str, values: Mapping[str, Any], declared: Mapping[str, Any], table: str
    ) -> dict[str, Any]:
        with located(stage):
            if unknown := values.keys() - declared.keys():
                raise InputError(f"the column {min(unknown)!r} is not declared")
            return {name: checked(name, values.get(name), self.plan.tables[table][name]) for name in declared}

    def copied(self, stored: Result | None, source: str) -> Result | None:
        """The row, if it can be had without running anything."""
        if stored is None:
            return None
        old = stored.values
        values = self.blank | {name: old.get(name) for name in (*self.plan.fixed_columns, "_member")}
        result = Result(values | {"source": source, "status": "ok", "reason": None})
        if old["status"] != "ok" and old["_stopped"] is None:  # it never came to the stages
            result.values |= {column: old[column] for column in OUTCOME}
            return result
        return None if next(self.due(result, stored), None) else result


def _note_parts(result: Result, parts: set[str]) -> None:
    if parts:
        result.values["_parts"] = " ".join(sorted(parts.union(result.values["_parts"].split())))
