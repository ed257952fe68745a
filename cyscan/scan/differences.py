"""How a job differs from the one that a study holds. It may add to the study, and may not change or drop anything."""

from collections.abc import Iterator, Mapping
from typing import Any

from cyscan.catalogs.documents import flattened
from cyscan.scan.job import Kahler

Header = Mapping[str, Any]


def contradictions(old: Header, new: Header) -> Iterator[str]:
    """Those that the headers show. Geometries and `where` are compared on the stored rows."""
    yield from _changes({"seed": old["settings"]["seed"]}, {"seed": new["settings"]["seed"]})
    for name in old["stages"]:
        if name not in new["stages"]:
            yield f"stages.{name} is in the study and not in the job"
        else:
            yield from _stage_changes(name, old, new)
    if old["selection"].keys() != new["selection"].keys():
        yield "the geometries are from another kind of source"
        return
    for key, before in old["selection"].items():
        if not _includes(now := new["selection"][key], before):
            yield f"geometries: {key} was {_limit(before)} and is now {_limit(now)}"
    if lacking := _lacking_points(old, new):
        yield f"kahler was {_kahler(old)} and is now {_kahler(new)}, which lacks {lacking}"


def lasting_stages(old: Header, new: Header) -> frozenset[str]:
    """Those whose stored results hold for the new job."""
    lasting: set[str] = set()
    for name, stage in new["stages"].items():
        if name in old["stages"] and not any(_stage_changes(name, old, new)) and lasting.issuperset(stage["needs"]):
            lasting.add(name)
    return frozenset(lasting)


def _stage_changes(name: str, old: Header, new: Header) -> Iterator[str]:
    for part in (lambda header: header["settings"]["stages"][name], lambda header: header["stages"][name]):
        yield from _changes(*(flattened(part(header), f"stages.{name}.") for header in (old, new)))


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            before, now = (f"{values[key]!s:.80}" if key in values else "not given" for values in (old, new))
            yield f"{key} was {before} and is now {now}"


def _includes(wide: Any, narrow: Any) -> bool:
    """Of two values of a job's `selection`: counts, lists, "any", or None for no restriction."""
    if wide is None or narrow is None:
        return wide is None
    if "any" in (wide, narrow):
        return wide == "any"
    return set(wide) >= set(narrow) if isinstance(wide, list) else wide >= narrow


def _limit(value: Any) -> str:
    return "unrestricted" if value is None else f"{value!s:.80}"


def _kahler(header: Header) -> str:
    given = {key: value for key, value in header["settings"]["kahler"].items() if value != Kahler().margin}
    return f"{given!s:.80}".replace("'", "") if given else "the default"


def kahler_of(header: Header) -> Kahler:
    return Kahler.model_validate(header["settings"]["kahler"])


def point_labels(header: Header) -> list[str]:
    kahler = kahler_of(header)
    return kahler.labels(range(kahler.count), header["own_classes"])


def _lacking_points(old: Header, new: Header) -> str:
    before, now = kahler_of(old), kahler_of(new)
    if before.series == now.series:
        lacking = before.labels(range(now.count, before.count)[:1], False) if before.count > now.count else []
    else:
        kept = set(point_labels({**new, "own_classes": old["own_classes"]}))
        lacking = [label for label in point_labels(old) if label not in kept]
    return lacking[0] if lacking else ""
