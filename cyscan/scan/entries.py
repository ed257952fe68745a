"""A job's geometries, one after another. An entry is small, and the worker that gets it builds its manifolds."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.catalogs.kreuzer_skarke import SHIPPED_FOLDER, PolytopeRecord, read_polytopes, shipped_polytopes
from cyscan.catalogs.load import load_geometry
from cyscan.catalogs.public import find_list, find_polytope_file
from cyscan.catalogs.sources import resolved, without_query
from cyscan.errors import InputError, OutOfScope, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.splitting import representations
from cyscan.identity import digest
from cyscan.scan.job import Cicys, Job, KreuzerSkarke
from cyscan.scan.rows import ROW_LABELS, read_rows

FORMS_PER_MOVE = 8  # roughly, so that a shard of CICYs with their representations is not too long

Member = tuple[Callable[[], CalabiYau], dict[str, Any]]  # how to get a manifold of an entry, and its own columns


@dataclass(frozen=True)
class Entry:
    """A polytope with its triangulations, a CICY with its representations, or a listed geometry."""

    source: str
    content: Any  # as JSON values; with the job's `selection`, all that decides its manifolds
    members: Callable[[], list[Member]]
    columns: dict[str, Any] = field(default_factory=dict)
    own_class: bool = False

    @property
    def family(self) -> int:
        """Names it in every job, whichever of its manifolds that selects."""
        return int(digest(self.content, self.columns["seed"])[:15], 16)


def selection(job: Job) -> dict[str, Any]:
    """The keys by which workers choose among an entry's manifolds. None stands for no restriction."""
    if polytopes := job.geometries.kreuzer_skarke:
        count = {"first": 1, "all": None}.get(str(polytopes.triangulations), polytopes.triangulations)
        return {"triangulations": count, "h11": polytopes.h11, "h21": polytopes.h21}
    if cicys := job.geometries.cicy:
        forms = cicys.representations
        depth, limit = (forms.depth, forms.limit) if forms else (0, 1)
        return {"representations.depth": depth, "representations.limit": limit, "allowing": cicys.allowing}
    return {}


def expected_members(job: Job) -> int:
    forms = job.geometries.cicy and job.geometries.cicy.representations
    return min(FORMS_PER_MOVE**forms.depth, forms.limit or sys.maxsize) if forms else 1


def catalogue_stamps(job: Job, folder: Path) -> list[tuple[int, int]] | None:
    """The sizes and times of the files that the entries are read from; None if they come from anything else."""
    if polytopes := job.geometries.kreuzer_skarke:
        location = find_polytope_file(polytopes.file, folder) if polytopes.file else str(SHIPPED_FOLDER)
    elif job.geometries.cicy:
        location = _cicy_list(job.geometries.cicy, folder)[1]
    elif job.geometries.rows:
        location = resolved(job.geometries.rows, folder)
    else:
        return None
    if "://" in location:
        return None
    files = sorted(Path(location).iterdir()) if os.path.isdir(location) else [Path(location)]
    try:
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    except OSError:  # a pattern, or an error that reading will explain
        return None


def entry_columns(job: Job) -> dict[str, Any]:
    """The types of the columns that this job's entries bring."""
    columns: dict[str, Any] = {"seed": int}
    if job.geometries.kreuzer_skarke:
        return columns | {"triangulation": int}
    if job.geometries.cicy:
        return columns | {"cicy": int} | ({"depth": int} if job.geometries.cicy.representations else {})
    if job.geometries.rows:
        return columns | ROW_LABELS
    parameter = job.complex_structure and job.complex_structure.parameter
    return columns | {"name": str, "cicy": int} | ({"parameter_re": float, "parameter_im": float} if parameter else {})


def entries(job: Job, folder: Path) -> Iterator[Entry]:
    """Relative paths start from `folder`."""
    with located("geometries"):
        if job.geometries.kreuzer_skarke:
            found = _polytopes(job.geometries.kreuzer_skarke, folder)
        elif job.geometries.rows:
            rows = read_rows(resolved(job.geometries.rows, folder), job.kahler)
            found = (Entry(row.source, row.content(job.kahler), row.members, row.labels, True) for row in rows)
        else:
            found = _cicys(job.geometries.cicy, folder) if job.geometries.cicy else _listed(job, folder)
        draws, empty = (job.complex_structure and job.complex_structure.random) or 1, True
        for entry, draw in ((entry, draw) for entry in found for draw in range(draws)):
            empty = False
            yield replace(entry, columns={**entry.columns, "seed": entry.columns.get("seed", job.seed) + draw})
        if empty:
            raise InputError("nothing in the list matches")


def has_more_than(job: Job, folder: Path, count: int) -> bool:
    """Whether there are more geometries than that, each family counted once."""
    if job.geometries.listed:
        return len(job.geometries.listed) > count
    return any(itertools.islice(entries(job.model_copy(update={"complex_structure": None}), folder), count, None))


def _polytopes(options: KreuzerSkarke, folder: Path) -> Iterator[Entry]:
    if options.file is None:
        sets = ((h11, enumerate(shipped_polytopes(h11), start=1)) for h11 in dict.fromkeys(options.h11 or ()))
        named = ((f"ks:{h11}:{number}", record) for h11, records in sets for number, record in records)
        named = ((source, record) for source, record in named if not options.h21 or record.h21 in options.h21)
    else:
        records = read_polytopes(find_polytope_file(options.file, folder), options.h11, options.h21)
        named = ((f"{_short(options.file)} {record.place}", record) for record in records)
    for source, record in itertools.islice(named, options.limit):
        content = [record.content, record.h11, record.h21, record.has_own_fan(options.triangulations)]
        yield Entry(source, content, partial(_hypersurfaces, record, options))


def _hypersurfaces(record: PolytopeRecord, options: KreuzerSkarke) -> list[Member]:
    found = record.manifolds(options.triangulations)
    for name, wanted in (("h11", options.h11), ("h21", options.h21)):
        if wanted and getattr(found[0], name) not in wanted:  # the list did not say
            raise OutOfScope(f"{name} is {getattr(found[0], name)}, which was not asked for")
    return [(partial(found.__getitem__, index), {"triangulation": index}) for index in range(len(found))]


def _short(location: str) -> str:
    """Without the folders, or a URL's password and query."""
    return os.path.basename(without_query(location).rstrip("/"))


def _cicy_list(options: Cicys, folder: Path) -> tuple[str, str]:
    name = "cicy" if options.which in (None, "original") else "favourable-cicy"
    return name, resolved(options.file, folder) if options.file else str(find_list(name))


def _cicys(options: Cicys, folder: Path) -> Iterator[Entry]:
    name, location = _cicy_list(options, folder)
    wanted = set(options.numbers or ())
    if wanted and (missing := wanted - {record.number for record in read_cicy_list(location)}):
        raise InputError(f"{location} has no CICY numbered {min(missing)}")
    records = (record for record in read_cicy_list(location) if not wanted or record.number in wanted)
    for record in itertools.islice(records, options.limit):
        source = f"{_short(options.file)} {record.place}" if options.file else f"{name}:{record.number}"
        content = [record.configuration, record.problem, record.h11, record.h21, record.euler]
        columns = {"cicy": record.number} | ({"depth": 0} if options.representations else {})
        yield Entry(source, content, partial(_matrices, replace(record, symmetries=None), options), columns)


def _matrices(record: CicyRecord, options: Cicys) -> list[Member]:
    """The indices depend on the representation; only the Euler number rules a group out for all of them."""
    manifold = record.checked_manifold()
    forms: list[tuple[Any, Member]] = [(manifold, (lambda: manifold, {}))]
    groups = options.allowing if isinstance(options.allowing, list) else None
    if options.allowing:
        from cyscan.quotients.indices import allows, euler_allows

        if not euler_allows(manifold.euler, groups):
            return []
    if options.representations:
        try:
            found = representations(record.configuration, options.representations.depth)
            for form in itertools.islice(found, 1, options.representations.limit):
                build = replace(record, configuration=form.configuration, c2=None).checked_manifold
                forms.append((form.configuration, (build, {"depth": form.depth})))
        except InputError as error:
            build = replace(record, problem=f"it has no representations: {error}").checked_manifold
            forms.append((manifold, (build, {"depth": 1})))
    return [member for matrix, member in forms if not options.allowing or allows(matrix, groups)]


def _listed(job: Job, folder: Path) -> Iterator[Entry]:
    """These are built at once, so that a bad one is refused before anything starts."""
    axis = job.complex_structure
    for index, geometry in enumerate(job.geometries.listed or ()):
        for value in axis.parameter_values if axis and axis.parameter else [None]:
            parameters = {axis.parameter: value} if axis and axis.parameter and value is not None else None
            with located(f"list[{index}]"):
                manifold = load_geometry(geometry, job.seed, parameters=parameters, folder=folder)
                if axis and axis.random and manifold.given_polynomials:
                    raise InputError("its polynomials are given, so complex_structure cannot draw them at random")
            source = (
                os.fspath(geometry) if isinstance(geometry, str | os.PathLike) else manifold.name or f"list[{index}]"
            )
            prefix, _, number = source.lower().partition(":")
            columns: dict[str, Any] = {
                "seed": manifold.seed,  # a CalabiYau object has its own
                "name": manifold.name,
                "cicy": int(number) if prefix.strip().endswith("cicy") and number.strip().isdigit() else None,
            }
            if value is not None:
                columns |= {"parameter_re": value.real, "parameter_im": value.imag}
            content, own_class = [manifold.key, manifold.given_moduli], manifold.given_moduli is not None
            yield Entry(source, content, partial(_alone, manifold), columns, own_class)


def _alone(manifold: CalabiYau) -> list[Member]:
    return [(lambda: manifold, {})]
