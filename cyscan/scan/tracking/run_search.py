"""Search a folder's MLflow runs with a user's filter and order."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from cyscan.errors import InputError, suggestion
from cyscan.scan.tracking.runs import PAGE, Runs, explained, one_line
from cyscan.store.expressions import Terms, checked_limit, directed, split, tokens
from cyscan.store.study import StudyStore

_SPELLINGS = {"==": "=", "&&": " and ", "&": " and ", "<>": "!="}
_KINDS = {"metric": ("metrics", "> -1e308"), "parameter": ("params", "LIKE '%'")}  # and a test that any value passes
_LOOKED_AT = 100  # runs, for a name to suggest


def find_runs(
    store: StudyStore, condition: str = "", sort: Terms = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """The folder's runs as plain values. `condition` and `sort` are in MLflow's syntax, or `sort` names metrics."""
    limit = checked_limit(limit)
    condition = _respelt(condition)
    with explained():
        runs = Runs(store)
        filtered, order = _filter_keys(condition), list(map(_clause, split(sort)))
        found = [_plain(store, run) for run in islice(runs.search(condition, order, limit or PAGE), limit)]
        for kind, key in filtered:
            _check_key(runs, found, kind, key, needed=False)
        for kind, key in map(_order_key, order):
            _check_key(runs, found, kind, key, needed=bool(found))
        return found


def find_run(store: StudyStore, run_id: str) -> dict[str, Any]:
    found = find_runs(store, f"attributes.run_id = '{run_id}'") if re.fullmatch(r"[\w-]+", run_id) else []
    if not found:
        raise InputError(f"the study has no run {run_id!r}; `cyscan runs` lists them")
    return found[0]


def _respelt(condition: str) -> str:
    """
    >>> _respelt(" metrics.sigma<1e+5&&params.name=='e+&&'")
    "metrics.sigma<1e5 and params.name='e+&&'"
    """
    pairs = pairwise(["", *tokens(condition.strip())])
    return "".join(_SPELLINGS.get(token, token) for before, token in pairs if (before.lower(), token) != ("e", "+"))


def _filter_keys(condition: str) -> list[tuple[str, str]]:
    """The filter is read by itself, so that it cannot reach past the study's own clause."""
    from mlflow.utils.search_utils import SearchUtils

    try:
        return [(clause["type"], clause["key"]) for clause in SearchUtils.parse_search_filter(condition)]
    except Exception as error:  # the parser also runs off the end of some
        example = "metrics.sigma < 0.05 and params.source = 'bicubic'"
        raise InputError(f"MLflow cannot read the filter ({one_line(error)}); one looks like: {example}") from None


def _clause(term: str) -> str:
    from mlflow.utils.search_utils import SearchUtils

    key, downwards = directed(term)
    bare = key.isidentifier() and key not in SearchUtils.VALID_ORDER_BY_ATTRIBUTE_KEYS
    return f"{f'metrics.`{key}`' if bare else key} {'DESC' if downwards else 'ASC'}"


def _order_key(clause: str) -> tuple[str, str]:
    from mlflow.utils.search_utils import SearchUtils

    return SearchUtils.parse_order_by_for_search_runs(clause)[:2]


def _check_key(runs: Runs, found: Sequence[dict[str, Any]], kind: str, key: str, needed: bool) -> None:
    """To MLflow a misspelt key matches no run, and sorts none. One that is like no other may yet come, in a filter."""
    if kind not in _KINDS:
        return
    group, anything = _KINDS[kind]
    if any(key in run[group] for run in found) or any(runs.search(f"{group}.`{key}` {anything}", page=1)):
        return
    known = {name for run in islice(runs.search(page=_LOOKED_AT), _LOOKED_AT) for name in getattr(run.data, group)}
    hint = suggestion(key, sorted(known))
    coming = any(key in columns for columns in runs.store.header["tables"].values())
    if needed or (hint.startswith("did you mean") and not coming):
        raise InputError(f"no run in MLflow has the {kind} {key!r}; {hint}")


def _plain(store: StudyStore, run: Any) -> dict[str, Any]:
    tags = {name: run.data.tags.get(f"cyscan.{name}") for name in ("table", "row", "metric_key")}
    model = tags["metric_key"] and str(store.part("metrics", tags["metric_key"]))
    facts = {"run_id": run.info.run_id, "name": run.info.run_name, "status": run.info.status}
    return facts | {"params": run.data.params, "metrics": run.data.metrics} | tags | {"model": model}
