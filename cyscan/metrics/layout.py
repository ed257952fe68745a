"""Turn formulas into the arrays that a kernel runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.geometry.equations import Equations
from cyscan.geometry.evaluation import ZERO, Table, TableBuilder
from cyscan.metrics.formulas import Formulas, Kind
from cyscan.metrics.jets import Program


def laid_out(
    formulas: Formulas, outputs: Sequence[int], equations: Equations, charges: Floats, bend: Floats
) -> tuple[Table, Program]:
    """Only what the outputs need is kept."""
    nodes, builder, unit = formulas.nodes, TableBuilder(equations.units), np.eye(len(bend), dtype=np.int64)
    roots = [builder.add(*equation) for equation in equations.polynomials]
    gradients = np.array([[builder.derivative(root, i) for i in range(len(bend))] for root in roots])
    groups: dict[Kind, list[int]] = defaultdict(list)
    row: dict[int, int] = {}
    for number in formulas.needed_for(outputs):
        kind, ((a, b, _), *_) = nodes[number]
        groups[min(kind, Kind.PRODUCTS)].append(number)
        if kind == Kind.COORDINATE:
            row[number] = builder.add(unit[[a]], [1])
        elif kind in (Kind.EQUATION, Kind.DERIVATIVE):
            row[number] = roots[a] if kind == Kind.EQUATION else builder.derivative(row[a], b)
    terms = [term for number in groups[Kind.FORM] for term in nodes[number][1]]
    factors = [nodes[number][1][0] for number in groups[Kind.TIMES]]
    used = {row[node] for term in terms + factors for node in term[:2] if node in row}
    rows = sorted(used | set(gradients[gradients != ZERO].tolist() if groups[Kind.DETERMINANT] else ()))
    place = {one: k for k, one in enumerate(rows)}
    section = {number: place[one] for number, one in row.items() if one in place}
    supports = [builder.exponents(one) for one in rows]
    degrees = [charges @ support[:1].sum(0) for support in supports]
    for number, (a, b, _) in zip(groups[Kind.TIMES], factors):
        section[number] = len(degrees)
        degrees.append(degrees[section[a]] + degrees[section[b]])
    real = groups[Kind.FORM] + groups[Kind.DETERMINANT] + groups[Kind.PRODUCTS]
    register = {number: k for k, number in enumerate(real)}
    steps = [(nodes[number][0], number, *term) for number in groups[Kind.PRODUCTS] for term in nodes[number][1]]
    slopes = [
        (k, i, builder.derivative(one, i))
        for k, one in enumerate(rows)
        for i in np.flatnonzero(supports[k].any(0)).tolist()
    ]
    ridges = [[term[2].real for term in nodes[number][1]] for number in groups[Kind.DETERMINANT]]
    program = Program(
        charges=np.ascontiguousarray(charges),
        bend=np.ascontiguousarray(bend),
        gradients=gradients,
        rows=np.array(rows, np.int64),
        slopes=_rows(3, slopes),
        factors=_rows(2, [(section[a], section[b]) for a, b, _ in factors]),
        degrees=np.array(degrees, float).reshape(-1, len(charges)),
        starts=np.cumsum([0, *(len(nodes[number][1]) for number in groups[Kind.FORM])]),
        pairs=_rows(2, [(section[a], section[b]) for a, b, _ in terms]),
        weights=np.array([term[2] for term in terms], complex),
        jacobian=np.array([[-1 if one == ZERO else place.get(one, -1) for one in g] for g in gradients.tolist()]),
        ridges=np.array(ridges, float).reshape(len(ridges), len(roots)),
        steps=_rows(
            4,
            [
                (kind, register[f], register[a], register[b if kind == Kind.PRODUCTS else a])
                for kind, f, a, b, _ in steps
            ],
        ),
        constants=np.array([step[4].real for step in steps], float),
        registers=len(real),
        outputs=np.array([register[number] for number in outputs], np.int64),
    )
    return builder.table(), program


def _rows(width: int, rows: list[Any]) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width)
