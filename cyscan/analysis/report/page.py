"""The sections of the report, and the page that holds them."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyscan.analysis.report import drawing, figures
from cyscan.analysis.report.cones import cone_pictures
from cyscan.analysis.report.drawing import Picture
from cyscan.analysis.report.quantities import Quantities, is_check, label
from cyscan.analysis.report.summary import CONE_POINTS, CURVES, GEOMETRY, Summary, summarise
from cyscan.catalogs.documents import flattened
from cyscan.plain import cell
from cyscan.scan.tracking.mirror import training_curve
from cyscan.store.study import MAIN, STATUSES, StudyStore

REASONS, HISTOGRAMS, GEOMETRIES, GROUPS, COLUMNS, CELL = 20, 12, 6, 12, 11, 400
QUOTIENT_METRICS = "quotient_metrics"
_NOT_OVER_CONES = ("h11", "h21", "euler", "euler_integral", "volume_pull", "fit_cpu_seconds")


@dataclass
class Table:
    title: str
    rows: Sequence[Mapping[str, Any]]
    span: int = 3

    @property
    def names(self) -> list[str]:
        """Without those that are empty, and errors, which stand beside their values."""
        filled = [name for name in self.rows[0] if any(row[name] is not None for row in self.rows)]
        return [name for name in filled if not (name.endswith("_err") and name[:-4] in filled)][:COLUMNS]

    def is_number(self, name: str) -> bool:
        return any(type(row[name]) in (int, float) for row in self.rows)

    @staticmethod
    def text(row: Mapping[str, Any], name: str) -> str:
        text = f"{row[name]:,}" if type(row[name]) is int and name == "rows" else cell(row, name)
        return text if len(text) <= CELL else text[:CELL] + "…"


@dataclass
class Section:
    title: str
    text: str = ""
    items: list[Picture | Table | str] = field(default_factory=list)  # text is a subheading


def render(store: StudyStore) -> str:
    warning = store.unfinished()  # first, since the scan may go on
    page = _Page(store, summarise(store, store.finished_shards()))
    with matplotlib.style.context(["default", drawing.STYLE]):
        sections = [section for section in page.sections() if section.items]
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    facts = {"name": store.header["name"], "stages": list(store.header["settings"].get("stages", ()))}
    facts |= {"uuid": store.header["uuid"], "version": version("cyscan"), "warning": warning}
    return environment.from_string(template).render(facts, tiles=page.tiles(), sections=sections)


class _Page:
    def __init__(self, store: StudyStore, summary: Summary) -> None:
        self.store, self.summary = store, summary
        self.sample = {name: summary["sample"][name].to_numpy() for name in summary["sample"].column_names}
        found = {row["name"]: row for row in summary["statistics"].to_pylist()}
        self.statistics = {name: found[name] for name in Quantities(store.schema()).names if name in found}
        self.values = {name: self.sample[name][figures.known(self.sample, name)] for name in self.statistics}
        self.counts = _totals(summary["counts coverage"], "status")
        self.smooth = summary["actions"].filter(pc.field("smooth")) if "actions" in summary else None
        self.observed = [name for name in self.statistics if not is_check(name) and name not in _NOT_OVER_CONES]

    def tiles(self) -> dict[str, str]:
        tiles = {"rows": f"{self.counts.total():,}"} | {status: f"{self.counts[status]:,}" for status in STATUSES}
        if "sigma" in self.values:
            tiles["median σ"] = f"{'≈ ' * self._sampled('sigma')}{np.median(self.values['sigma']):.3g}"
        if self.smooth is not None:
            tiles["smooth free actions"] = f"{len(self.smooth):,}"
        return tiles

    def sections(self) -> Iterator[Section]:
        yield self._coverage()
        yield Section("Hodge numbers", items=[*figures.hodge(self.summary["counts hodge"], self.smooth)])
        yield self._cones()
        if "parameter_re" in self.sample:
            names = [name for name in self.observed if drawing.varies(self.values[name])]
            pictures = (figures.over_parameter(self.sample, name) for name in names[:3])
            yield Section("Complex structure", items=[*itertools.chain(*pictures)])
        yield self._metrics()
        yield self._quotients()
        yield self._distributions()
        others = (table for table in self.store.header["tables"] if table != QUOTIENT_METRICS)
        yield Section("Further tables", items=[listed for table in others for listed in self._listed(table)])
        settings = flattened(self.store.header["settings"]).items()
        rows = [{"key": key, "value": json.dumps(value, ensure_ascii=False)} for key, value in settings]
        yield Section("Job", "With the stages' defaults filled in.", [Table("", rows)])

    def _sampled(self, name: str) -> bool:
        return len(self.values[name]) < self.statistics[name]["count"]

    def _coverage(self) -> Section:
        kinds = self.summary["reasons"].sort_by([("status", "ascending"), ("count", "descending")]).to_pylist()
        rows = []
        for status in ("failed", "skipped"):
            shown = [kind for kind in kinds if kind["status"] == status][:REASONS]
            if rest := self.counts[status] - sum(kind["count"] for kind in shown):
                shown.append({"count": rest, "reason": "other reasons", "source": None})
            rows += [
                {"status": status, "rows": kind["count"], "reason": kind["reason"], "source": kind["source"]}
                for kind in shown
            ]
        done, gates = _totals(self.summary["counts stages"], "_done"), self.store.header["settings"].get("where", {})
        stages = [
            {"stage": stage, "rows": sum(count for names, count in done.items() if stage in (names or "").split())}
            | {"only where": gates.get(stage)}
            for stage in self.store.header["settings"]["stages"]
        ]
        items: list[Any] = [*figures.coverage(self.summary["counts coverage"]), Table("Stages done", stages, 1)]
        if not rows:
            return Section("Coverage", "No row was skipped, and none failed.", items)
        text = "Reasons that differ only in their numbers are counted together, and the first is shown."
        return Section("Coverage", text, [*items, Table("", rows)])

    def _cones(self) -> Section:
        """Geometries with different numbers of moduli come first."""
        table, by_moduli = self.summary["cones"], defaultdict(list)
        for geometry in table["the geometry"].unique():
            if len(rows := table.filter(pc.equal(table["the geometry"], geometry))) > 1:
                by_moduli[min(4, len(rows["kahler_moduli"][0]))].append(rows)
        text = f"The job's first geometries, at up to {CONE_POINTS:,} classes each."
        section = Section("Kähler cone", text + " Bars are Monte Carlo standard errors." * ("sigma" in self.values))
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*by_moduli.values())))
        chosen = list(itertools.islice(in_turn, GEOMETRIES))
        found = [cone_pictures(rows, self.observed) for rows in chosen]
        for heading, pictures in zip((_heading(rows.slice(0, 1).to_pylist()[0]) for rows in chosen), found):
            if max(map(len, found)) == 1:  # side by side
                section.items += [replace(one, caption=f"{heading}. {one.caption}") for one in pictures]
            elif pictures:
                section.items += [heading, *pictures]
        return section

    def _metrics(self) -> Section:
        items: list[Any] = [picture for table in self.store.header["tables"] for picture in self._training(table)]
        if "sigma" in self.values:
            which = "A uniform sample of the rows." if self._sampled("sigma") else "All rows."
            items += figures.against(self.sample, "sigma_reference", "sigma", "What training gained.")
            items += figures.against(self.sample, "smallest_curve", "sigma", f"{which} The cones' walls are at 0.", 2)
            items += figures.against(self.sample, "h11", "sigma", which)
        shown = [
            "id",
            "source",
            "h11",
            "h21",
            "kahler_moduli",
            "sigma",
            "sigma_err",
            "volume_ratio",
            "volume_ratio_err",
        ]
        for end in ("lowest", "highest"):
            if len(rows := self.summary.get(end, ())) and (end == "lowest" or len(rows) < len(self.values["sigma"])):
                items.append(Table(f"The {end} σ", [{n: row.get(n) for n in shown} for row in rows.to_pylist()]))
        return Section("Metrics", "σ is the mean of |1 − η / ⟨η⟩|, which is zero for a Ricci-flat metric.", items)

    def _training(self, table: str) -> Iterator[Picture]:
        fits, curves = self.summary.get(f"fits {table}", pa.table({})).to_pylist(), defaultdict(list)
        for kind, key in sorted((_kind(row), row["metric_key"]) for row in fits):
            if len(curve := training_curve(self.store.part("metrics", key))):
                curves[kind[1]].append(curve)
        if count := sum(map(len, curves.values())):
            caption = f"Training curves of {count} metrics" if count > 1 else "The training curve"
            caption += " drawn at random" * (len(fits) == CURVES)
            yield figures.training(curves, caption + f" in the table {table}" * (table != MAIN) + ".")

    def _quotients(self) -> Section:
        by_group = defaultdict(list)
        for action in self.summary.get("actions", pa.table({})).to_pylist():
            by_group[action["group"]].append(action)
        rows = sorted((_group_row(*item) for item in by_group.items()), key=lambda row: (-row["smooth"], row["group"]))
        items: list[Any] = [figures.groups(rows[:GROUPS]), Table("", rows[: 5 * GROUPS])] if rows else []
        if verdicts := _totals(self.summary.get("counts verdicts", pa.table({})), "verdict"):
            counts = [{"verdict": verdict or "not searched", "rows": n} for verdict, n in verdicts.most_common()]
            items.insert(1, Table("Verdicts", counts, 1))
        items += self._listed(QUOTIENT_METRICS)
        text = "Free actions, counted on each matrix that has them. The others are singular, or not known to be smooth."
        return Section("Free quotients", text + " Manifolds and Hodge numbers are those of the smooth ones.", items)

    def _distributions(self) -> Section:
        varying = [name for name, values in self.values.items() if drawing.varies(values) and not is_check(name)]
        items: list[Any] = [
            figures.histogram(name, self.values[name], int(self.statistics[name]["count"]))
            for name in varying[:HISTOGRAMS]
            if len(self.values[name]) > 4
        ]
        rows = [
            {"quantity": name, "rows": int(found["count"]), "min": found["min"]}
            | {"median": float(np.median(self.values[name])), "mean": found["sum"] / found["count"]}
            | {"max": found["max"], "note": "the median is the sample's" if self._sampled(name) else None}
            for name, found in self.statistics.items()
        ]
        return Section("Distributions", "Over the rows that are ok.", items + [Table("", rows)] * bool(rows))

    def _listed(self, table: str) -> Iterator[Table]:
        if len(rows := self.summary.get(f"listed {table}", ())):
            order = ["source", "group", "fit", "model", "h11", "h21", "sigma", "ricci", "reason", *rows.column_names]
            names = sorted(set(rows.column_names) - {"id", "metric_key", "action"}, key=order.index)
            total = self.summary[f"counts {table}"]["count"][0].as_py()
            title = f"{table}: the first {len(rows)} of {total:,} rows" if total > len(rows) else table
            yield Table(title, rows.select(names).to_pylist())


def _totals(counts: pa.Table, key: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for row in counts.to_pylist():
        totals[row[key]] += row["count"]
    return totals


def _heading(row: Mapping[str, Any]) -> str:
    known = {name: row[name] for name in (*GEOMETRY[1:], "h11", "h21") if np.isfinite(row.get(name, np.nan))}
    details = [f"{label(name)} = {value:.12g}" for name, value in known.items() if value or name not in GEOMETRY[:4]]
    matrix = [str(row["configuration"])[:CELL]] if row.get("configuration") and row["source"][:1] != "[" else []
    return " · ".join([row["source"][:CELL], *matrix, *details])


def _kind(fit: Mapping[str, Any]) -> tuple[int, str]:
    """What tells a table's fits apart, and its place in the legend."""
    if fit.get("fit") is not None:
        return fit["fit"], f"{fit['fit']}: {fit.get('model')}"
    return (0, fit["group"]) if fit.get("group") else (fit.get("h11") or 0, f"h¹¹ = {fit.get('h11')}")


def _group_row(group: str, actions: list[dict[str, Any]]) -> dict[str, Any]:
    smooth = [action for action in actions if action["smooth"]]
    pairs = sorted({(action["h11"], action["h21"]) for action in smooth if None not in (action["h11"], action["h21"])})
    return {
        "group": group,
        "smooth": len(smooth),
        "others": len(actions) - len(smooth),
        "manifolds": len({action["source"] for action in smooth}),
        "(h¹¹, h²¹) of the quotients": " ".join(f"({a},\N{NO-BREAK SPACE}{b})" for a, b in pairs[:12])
        + " …" * (len(pairs) > 12),
    }
