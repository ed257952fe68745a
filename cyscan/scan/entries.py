"""A job's geometries, one after another. An entry is small, and the worker that gets it builds its manifolds."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.catalogs.kreuzer_skarke import PolytopeRecord, read_polytopes, shipped_polytopes
from cyscan.catalogs.load import load_geometry
from cyscan.catalogs.public import find_list, find_polytope_file
from cyscan.catalogs.sources import resolved, without_query
from cyscan.errors import InputError, OutOfScope, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.splitting import representations
from cyscan.scan.job import Cicys, Job, KreuzerSkarke


@dataclass(frozen=True)
class Entry:
    source: str
    content: Any  # all that decides its manifolds, as JSON values
    build: Callable[[], list[CalabiYau]]
    columns: dict[str, Any] = field(default_factory=dict)

    def manifolds(self) -> Iterator[tuple[CalabiYau, dict[str, Any]]]:
        for index, manifold in enumerate(self.build()):
            numbered = {"triangulation": index} if "triangulation" in self.columns else {}
            seed = self.columns["seed"]  # a copy would compute its cached numbers again
            yield manifold if manifold.seed == seed else replace(manifold, seed=seed), {**self.columns, **numbered}


def entry_columns(job: Job) -> dict[str, Any]:
    """The types of the columns that this job's entries bring."""
    columns: dict[str, Any] = {"seed": int}
    if job.geometries.kreuzer_skarke:
        return columns | {"triangulation": int}
    if job.geometries.cicy:
        return columns | {"cicy": int} | ({"depth": int} if job.geometries.cicy.representations else {})
    parameter = job.complex_structure and job.complex_structure.parameter
    return columns | {"name": str, "cicy": int} | ({"parameter_re": float, "parameter_im": float} if parameter else {})


def entries(job: Job, folder: Path) -> Iterator[Entry]:
    """Relative paths start from `folder`."""
    with located("geometries"):
        if job.geometries.kreuzer_skarke:
            found = _polytopes(job.geometries.kreuzer_skarke, folder)
        else:
            found = _cicys(job.geometries.cicy, folder) if job.geometries.cicy else _listed(job, folder)
        draws, empty = (job.complex_structure and job.complex_structure.random) or 1, True
        for entry, draw in ((entry, draw) for entry in found for draw in range(draws)):
            empty = False
            yield replace(entry, columns={**entry.columns, "seed": entry.columns.get("seed", job.seed) + draw})
        if empty:
            raise InputError("nothing in the list matches")


def _polytopes(options: KreuzerSkarke, folder: Path) -> Iterator[Entry]:
    if options.file is None:
        sets = ((h11, enumerate(shipped_polytopes(h11), start=1)) for h11 in dict.fromkeys(options.h11 or ()))
        named = ((f"ks:{h11}:{number}", record) for h11, records in sets for number, record in records)
        named = ((source, record) for source, record in named if not options.h21 or record.h21 in options.h21)
    else:
        records = read_polytopes(find_polytope_file(options.file, folder), options.h11, options.h21)
        named = ((f"{_short(options.file)} {record.place}", record) for record in records)
    for source, record in itertools.islice(named, options.limit):
        unchecked = [options.h11, options.h21] if None in (record.h11, record.h21) else None  # the worker filters these
        content = [record.content, record.h11, record.h21, options.triangulations, unchecked]
        yield Entry(source, content, partial(_hypersurfaces, record, options), {"triangulation": None})


def _hypersurfaces(record: PolytopeRecord, options: KreuzerSkarke) -> list[CalabiYau]:
    found = record.manifolds(options.triangulations)
    for name, wanted in (("h11", options.h11), ("h21", options.h21)):
        if wanted and getattr(found[0], name) not in wanted:  # the list did not say
            raise OutOfScope(f"{name} is {getattr(found[0], name)}, which was not asked for")
    return found


def _short(location: str) -> str:
    """Without the folders, or a URL's password and query."""
    return os.path.basename(without_query(location).rstrip("/"))


def _cicys(options: Cicys, folder: Path) -> Iterator[Entry]:
    name = "cicy" if options.which in (None, "original") else "favourable-cicy"
    location = resolved(options.file, folder) if options.file else str(find_list(name))
    wanted = set(options.numbers or ())
    if wanted and (missing := wanted - {record.number for record in read_cicy_list(location)}):
        raise InputError(f"{location} has no CICY numbered {min(missing)}")
    records = (record for record in read_cicy_list(location) if not wanted or record.number in wanted)
    for record in itertools.islice(records, options.limit):
        source = f"{_short(options.file)} {record.place}" if options.file else f"{name}:{record.number}"
        for depth, form in _forms(replace(record, symmetries=None), options):
            columns = {"cicy": record.number} | ({"depth": depth} if options.representations else {})
            yield Entry(
                source,
                [form.configuration, form.problem, form.h11, form.h21, form.euler],
                partial(_cicy, form),
                columns,
            )


def _forms(record: CicyRecord, options: Cicys) -> Iterator[tuple[int, CicyRecord]]:
    yield 0, record
    if options.representations and not record.problem:
        try:
            record.manifold()
        except InputError:
            return  # its own row says why
        try:
            forms = representations(record.configuration, options.representations.depth)
            for form in itertools.islice(forms, 1, options.representations.limit):
                yield form.depth, replace(record, configuration=form.configuration, c2=None)
        except InputError as error:
            yield 1, replace(record, problem=f"it has no representations: {error}")


def _cicy(record: CicyRecord) -> list[CalabiYau]:
    manifold = record.manifold()
    for name in ("euler", "h11", "h21"):
        listed, computed = getattr(record, name), getattr(manifold, name)
        if None not in (listed, computed) and listed != computed:
            raise InputError(f"the list has {name} = {listed}, but the matrix gives {computed}")
    return [manifold]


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
            yield Entry(source, [manifold.key, manifold.given_moduli], partial(list, (manifold,)), columns)
