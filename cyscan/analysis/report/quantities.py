"""The numbers that a report shows, and their names in print."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyscan.analysis.columns import Column
from cyscan.store.expressions import names_in

LABELS = {  # in the order in which they are shown
    "sigma": "σ",
    "ricci": "Ricci measure",
    "lambda_1": "λ₁ at unit volume",
    "hym_sigma": "σ of the HYM connection",
    "sigma_reference": "σ of the reference metric",
    "volume": "volume",
    "smallest_divisor": "smallest divisor at unit volume",
    "smallest_curve": "smallest curve at unit volume",
    "volume_pull": "(volume ratio − 1) / its error",
    "euler_integral": "Euler integral",
    "h11": "h¹¹",
    "h21": "h²¹",
    "euler": "χ",
    "fit_cpu_seconds": "CPU seconds per fit",
}
_NAMES = re.compile(r"seed|cicy|triangulation|depth|dimension|kahler_index|parameter_(re|im)|.*_err")
_CHECKS = re.compile(
    r"points|effective_points|max_residual|volume_(ratio|integral)|singular_distance|steps|attempts|degree"
    r"|symmetry_order|min_eigenvalue|damping|class_error|loss_.*|.*_seconds|.*_strays"
)
_EXPRESSIONS = {"volume_pull": "(volume_ratio - 1) / volume_ratio_err"}
_SMALLEST = {"smallest_curve": "curve_volumes", "smallest_divisor": "prime_divisor_volumes"}


def label(name: str) -> str:
    return LABELS.get(name, name)


def is_check(name: str) -> bool:
    """Whether it tells of the computation and not of the manifold."""
    return name not in LABELS and bool(_CHECKS.fullmatch(name))


class Quantities:
    """The main table's numbers, and a few that follow from its lists. `names` leaves out errors and labels."""

    def __init__(self, schema: pa.Schema) -> None:
        terms = {field.name: field.name for field in schema if field.type in (pa.int64(), pa.float64())}
        terms |= {name: text for name, text in _EXPRESSIONS.items() if names_in(text) <= terms.keys()}
        self._columns = {name: Column(text, schema) for name, text in terms.items()}
        self._smallest = {
            name: column for name, column in _SMALLEST.items() if column in schema.names and name not in terms
        }
        self.reads = set(self._smallest.values()).union(*(column.reads for column in self._columns.values()))
        names = [name for name in (*terms, *self._smallest) if not _NAMES.fullmatch(name)]
        self.names = sorted(names, key=lambda name: [*LABELS, name].index(name) + is_check(name))

    def of(self, rows: pa.Table) -> dict[str, np.ndarray]:
        """As real numbers, with NaN for all that is empty or infinite."""
        found = {name: _reals(column.values(rows)) for name, column in self._columns.items()}
        for name, column in self._smallest.items():
            lists, n = rows[column].combine_chunks(), found["dimension"]
            volumes, smallest = _reals(lists.flatten()), np.full(len(rows), np.nan)
            owners = pc.list_parent_indices(lists).to_numpy()
            meets = volumes > 0  # some divisors miss X
            np.fmin.at(smallest, owners[meets], volumes[meets])
            found[name] = smallest / found["volume"] ** (1 / n if name == "smallest_curve" else 1 - 1 / n)
        return found


def _reals(values: pa.Array) -> np.ndarray:
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)
