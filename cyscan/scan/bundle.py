"""The files that a job names, gathered into a folder that travels to a cluster. The job file itself is unchanged."""

import ast
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cyscan.catalogs.documents import leaves, read_document, validate
from cyscan.catalogs.public import find_list, find_polytope_file
from cyscan.catalogs.sources import SENT, resolved, without_query
from cyscan.errors import InputError, located
from cyscan.scan.job import Job
from cyscan.scan.plan import Plan
from cyscan.scan.stages import ordered_stages

MAX_BYTES = 90 * 10**6  # Ray's server takes 100 MiB
ZIP_ENTRY_BYTES = 76  # and its name twice; Ray does not compress
DATA = "cyscan-data"  # public lists, laid out as in $CYSCAN_DATA
FILTERS = (".gitignore", ".rayignore")  # Ray would obey them, and drop files without a word
OUTSIDE = "cyscan-files"  # what lies outside the job's folder


@dataclass
class Bundle:
    job: Path
    name: str
    files: dict[Path, Path] = field(default_factory=dict)  # by their places in the bundle
    places: dict[str, str] = field(default_factory=dict)  # on the cluster, of each path as the job writes it
    left: list[str] = field(default_factory=list)  # for the cluster to read where they are
    size: int = 0

    @classmethod
    def of(cls, path: Path, include: Sequence[Path] = ()) -> Self:
        """The job is checked as for a run, except that inputs which are not sent are not read."""
        path = path.expanduser()
        with located(path):
            job = validate(Job, read_document(path))
            stages = ordered_stages(job.stages, path.absolute().parent)
            bundle = cls(path.absolute(), job.name or path.stem)
            words = [value for _, value in leaves(stages) if isinstance(value, str)]
            modules = [word.partition(":")[0] for word in (*stages, *words) if re.fullmatch(r"[\w.]+:[\w.]+", word)]
            for needed in (bundle.job, *_own_modules(modules, bundle.job.parent), *(p.absolute() for p in include)):
                bundle._require(needed, bundle._place(needed))
            bundle._add_geometries(job)
            for word in words:  # an option is taken for a path if there is one of that name
                if Path(word).name not in ("", "..") and os.path.exists(found := resolved(word, bundle.job.parent)):
                    bundle._add(word, found)
        if not bundle.left:
            Plan.of(path)
        return bundle

    @property
    def environment(self) -> dict[str, str]:
        return {"CYSCAN_DATA": DATA} if any(place.parts[0] == DATA for place in self.files) else {}

    def write(self, folder: Path) -> None:
        for place, source in self.files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / place)
        (folder / SENT).write_text(json.dumps(self.places))

    def _add_geometries(self, job: Job) -> None:
        folder, lists = self.job.parent, set()
        if (polytopes := job.geometries.kreuzer_skarke) and polytopes.file:
            self._add(polytopes.file, find_polytope_file(polytopes.file, folder))
        if (cicys := job.geometries.cicy) and cicys.file:
            self._add(cicys.file, resolved(cicys.file, folder))
        elif cicys:
            lists.add("cicy" if cicys.which in (None, "original") else "favourable-cicy")
        if job.geometries.rows:
            self._add(job.geometries.rows, resolved(job.geometries.rows, folder))
        for text in (item.strip() for item in job.geometries.listed or () if isinstance(item, str)):
            if entry := re.match(r"(favou?rable[-_])?cicy\s*:", text, re.IGNORECASE):
                lists.add("favourable-cicy" if entry[1] else "cicy")
            elif os.path.isabs(text) or os.path.isfile(resolved(text, folder)):
                self._add(text, resolved(text, folder))
        for found in map(find_list, sorted(lists)):
            self._require(found, Path(DATA, *found.parts[-2:]))

    def _add(self, written: str, found: str) -> None:
        """A URL stays where it is, as does a file too large to send, or one in a folder that only the cluster has."""
        if "://" in found:
            self.left.append(re.sub(r"//[^/]*@", "//", without_query(found)))
        elif not os.path.exists(found):  # otherwise a mistake, which the plan reports
            self.left += [found] * (os.path.isabs(written) and not os.path.isdir(os.path.dirname(found)))
        elif written not in self.places:
            place = self._place(Path(found))
            sent = self._fits(Path(found), place)
            self.places[written] = str(place) if sent else os.path.realpath(found)
            self.left += [self.places[written]] * (not sent)

    def _place(self, path: Path) -> Path:
        """Files in the job's folder keep their places, so that a custom stage finds them."""
        if path.is_relative_to(self.job.parent) and ".." not in path.relative_to(self.job.parent).parts:
            return path.relative_to(self.job.parent)
        return Path(OUTSIDE, str(len(self.files)), path.name)

    def _require(self, path: Path, place: Path) -> None:
        if not path.exists():
            raise InputError(f"cannot send {path}: no such file")
        if not self._fits(path, place):
            raise InputError(f"cannot send {path}: a job's files are limited to {MAX_BYTES // 10**6} MB in all")

    def _fits(self, path: Path, place: Path) -> bool:
        """Add a file or a folder, if all of it fits."""
        files, size = {}, self.size
        for file in _files_in(path):
            if (target := place / file.relative_to(path)) not in self.files:
                files[target], size = file, size + file.stat().st_size + ZIP_ENTRY_BYTES + 2 * len(bytes(target))
            if size > MAX_BYTES:
                return False
        self.files |= files
        self.size = size
        return True


def _files_in(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links to folders are followed, unless they lead in a circle."""
    if path.is_file() and path.name not in FILTERS:
        yield path
    elif path.is_dir() and path.name not in ("__pycache__", ".git") and (real := path.resolve()) not in above:
        for inner in path.iterdir():
            yield from _files_in(inner, (*above, real))


def _own_modules(names: Iterable[str], folder: Path) -> list[Path]:
    """The modules and packages in `folder` among these, and those there that they import."""
    waiting, seen, found = list(names), {"", "cyscan"}, []
    while waiting:
        if (name := waiting.pop().partition(".")[0]) in seen:
            continue
        seen.add(name)
        for path in filter(Path.exists, (folder / f"{name}.py", folder / name)):
            sources = [file for file in _files_in(path) if file.suffix == ".py"]
            found += [path] * bool(sources)
            waiting += [imported for source in sources for imported in _imports(source)]
    return found


def _imports(source: Path) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(source.read_bytes()))
    except SyntaxError:  # a file of a package, which the stage may never import
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module or ""
