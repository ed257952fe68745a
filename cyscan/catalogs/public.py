"""The public lists that do not ship with cyscan: where they are kept, and how they get there."""

import hashlib
import itertools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.catalogs.kreuzer_skarke import read_polytopes
from cyscan.catalogs.sources import MAX_HELD, opened, reading, resolved, without_query
from cyscan.errors import CyscanError, InputError, located, suggestion

CICY_COUNT = 7890
CHECKED_POLYTOPES = 20


@dataclass(frozen=True)
class PublicList:
    names: tuple[str, ...]  # of its file in a data folder, before any suffix for compression
    origin: str
    url: str | None = None
    sha256: str | None = None
    favourable: bool = False


LISTS = {
    "cicy": PublicList(
        ("cicy/cicylist.txt", "cicy/cicylist.m"),
        "Oxford's cicylist.txt",
        "https://www-thphys.physics.ox.ac.uk/projects/CalabiYau/cicylist/cicylist.txt",
        "c443a8b431d842c9b2e1cf4af19c12dce0aaeb6f11f99a29f70260b559085cd8",
    ),
    "favourable-cicy": PublicList(
        ("cicy/cicy3f.json", "cicy/favourcicylist.m"), "the list of arXiv:1708.07907", favourable=True
    ),
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cyscan"


def data_folders() -> list[Path]:
    given = os.environ.get("CYSCAN_DATA")
    return [*([Path(os.path.expanduser(given))] if given else []), cache_folder()]


def find_list(name: str) -> Path:
    """The file of a public list, or a message that says how to get it."""
    public = LISTS[name]
    for folder, file, suffix in itertools.product(data_folders(), public.names, ("", ".gz")):
        if (path := folder / f"{file}{suffix}").is_file():
            return path
    command = f"cyscan data fetch {name}" + ("" if public.url else " --from PATH_OR_URL")
    raise InputError(
        f"{public.origin} is not installed; run `{command}`, or set CYSCAN_DATA to a folder with {public.names[0]}"
    )


def find_polytope_file(name: str, folder: Path) -> str:
    """A path or URL as seen from `folder`. A bare name that is not there may be that of an installed list."""
    location = resolved(name, folder)
    if name != os.path.basename(name) or os.path.exists(location):
        return location
    return str(next(filter(Path.exists, (data / "ks" / name for data in data_folders())), location))


def listed_cicy(name: str, number: int) -> CicyRecord:
    path = find_list(name)
    if (record := next((record for record in read_cicy_list(path) if record.number == number), None)) is None:
        raise InputError(f"{path} has no CICY numbered {number}")
    return record


def fetch(name: str = "cicy", source: str | None = None) -> Path:
    """Copy a list into the user's cache, once it has been checked. `name` is a key of LISTS, or `polytopes`."""
    if (name := name.lower().replace("favorable", "favourable")) not in (known := [*LISTS, "polytopes"]):
        raise InputError(f"unknown list {name!r}; {suggestion(name, known)}")
    public = LISTS.get(name)
    location = source or (public and public.url)
    if not location:
        raise InputError(f"there is no fixed address for {name}; give a path or a URL with --from")
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        copy = Path(scratch) / ("list" if public else Path(without_query(location)).name)
        with reading(location), opened(location, "rb", unpack=bool(public)) as stream, copy.open("wb") as out:
            while block := stream.read(1 << 20):
                out.write(block)
                if public and out.tell() > MAX_HELD:
                    raise InputError(f"unpacked, it is past the limit of {MAX_HELD // 10**6} MB for a list of CICYs")
        if public and not source and hashlib.sha256(copy.read_bytes()).hexdigest() != public.sha256:
            raise CyscanError(
                f"{location} has changed: its checksum is not the known one; to install it anyway, use --from"
            )
        try:
            _check_cicys(copy, public) if public else _check_polytopes(copy)
        except InputError as error:
            raise InputError(f"{location}: {str(error).rpartition(f'{copy}: ')[2]}") from None
        target = cache_folder() / (public.names[0] if public else f"ks/{copy.name}")
        target.parent.mkdir(exist_ok=True)
        return copy.replace(target)


def _check_cicys(path: Path, public: PublicList) -> None:
    numbers, favourable = set(), 0
    for record in read_cicy_list(path):
        if record.problem:
            raise InputError(f"{record.place}: {record.problem}")
        numbers.add(record.number)
        favourable += record.h11 == len(record.configuration)
    if missing := set(range(1, CICY_COUNT + 1)) - numbers:
        raise InputError(f"the list is not whole: {len(missing)} CICYs are missing, from number {min(missing)} on")
    if (favourable > 0.9 * len(numbers)) != public.favourable:  # the two lists share their numbers: 62% and 99%
        raise InputError(f"{favourable} of its matrices are favourable, so it is not {public.origin}")


def _check_polytopes(path: Path) -> None:
    """Read it all, which finds a truncated file, and compute the first few."""
    for count, record in enumerate(read_polytopes(str(path))):
        if count < CHECKED_POLYTOPES:
            with located(record.place):
                record.manifolds()
