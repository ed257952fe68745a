"""Real functions on X with their derivatives, in a unitary frame of the quotient metric.

A jet has 1 + 2n + n^2 channels: the value, Re d, Im d, and the packed d dbar. The functions are built from holomorphic
sections s of line bundles. On the level set each bundle's Hermitian metric is 1, the covariant derivative Ds along the
frame is the plain one, and d dbar (s conj r) = Ds conj(Dr) - s conj(r) F, with F the bundle's curvature.
"""

from typing import Any, NamedTuple

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.evaluation import Table, evaluate, room_for
from cyscan.geometry.frames import curvatures, gather, packed, scatter_frames, unitary_frame
from cyscan.kernels import (
    DOUBLES,
    aligned,
    complex_lanes,
    conjugate,
    filled,
    kernel,
    lanes,
    log,
    pair,
    part,
    sqrt,
    square,
)
from cyscan.metrics.formulas import Kind

PRODUCTS, LOG = int(Kind.PRODUCTS), int(Kind.LOG)


class Program(NamedTuple):
    """`Formulas`, laid out for one `Table`. The sections are those of `rows`, then those of `factors`.

    The real functions, which are held in registers, are the forms, the determinants, then the results of `steps`.
    """

    charges: Floats  # (basis, coordinates)
    bend: Floats
    gradients: Ints  # (equations, coordinates): the rows of dp_j / dx_i
    rows: Ints  # of the table
    slopes: Ints  # (terms, 3): a section, a coordinate, and the row of that partial derivative
    factors: Ints  # (products, 2): two earlier sections
    degrees: Floats  # (sections, basis)
    starts: Ints  # (forms + 1): where each form's terms begin
    pairs: Ints  # (terms, 2): the sections s and r of a term Re(weight s conj(r))
    weights: Complexes
    jacobian: Ints  # (equations, coordinates): the sections dp_j / dx_i, or -1
    ridges: Floats  # (determinants, equations): the function is log det(dp dp^H + diag(ridge))
    steps: Ints  # (steps, 4): the `Kind`, the register that it adds to, and the registers a and b
    constants: Floats  # of the steps
    registers: int
    outputs: Ints  # registers


@kernel
def run(
    table: Table,
    program: Program,
    points: Complexes,
    affine: Floats,
    log_eta: Floats,
    frames: Complexes,
    bundles: Floats,
    single: Floats,
    double: Floats,
) -> None:
    """Fill in, for points on the level set, `log_eta` and whichever of the other arrays are not empty.

    They are `frames` (points, n, coordinates), the curvatures `bundles` (points, basis, n^2), and the jets in `single`
    or `double` precision (points, channels, functions), less affine[0] and then times affine[1].
    """
    (gauge, coordinates), equations, sections = program.charges.shape, len(program.gradients), len(program.degrees)
    n = coordinates - gauge - equations
    functions, outputs = program.registers, program.outputs
    x_, frame_ = aligned((coordinates, 2, DOUBLES)), aligned((n, coordinates, 2, DOUBLES))
    curvature_, jets_ = aligned((gauge, n * n, DOUBLES)), aligned((functions, 1 + 2 * n + n * n, DOUBLES))
    x, frame, curvature, jets = complex_lanes(x_), complex_lanes(frame_), lanes(curvature_), lanes(jets_)
    powers, terms, values = room_for(table, coordinates)
    mirrors, s = _room(gauge + equations, coordinates), _room(sections, 1 + n)
    jacobian, products = _room((2 + n) * equations, coordinates), _room((1 + n) * equations, equations)
    stiffness, log_eta_ = lanes(aligned((gauge, gauge, DOUBLES))), aligned((1, 1, DOUBLES))
    stretch = lanes(aligned((coordinates, DOUBLES)))
    mass = lanes(aligned((gauge, DOUBLES)))  # what multiplies each curvature in the Hessian at hand
    for start in range(0, len(points), DOUBLES):
        count = min(DOUBLES, len(points) - start)
        gather(points, start, x_)
        for i in range(coordinates):
            stretch[i] = 1 / (1 - square(x[i]) * program.bend[i])
        evaluate(table, x, powers, terms, values)
        lanes(log_eta_)[0, 0] = unitary_frame(program.charges, program.gradients, x, stretch, values, mirrors, frame)
        if functions or len(bundles):
            curvatures(program.charges, x, stretch, frame, stiffness, curvature)
        _clear(jets, values[0].real)
        _sections(program, values, frame, s)
        if n == 3:  # Numba compiles a copy for the literal, in which the short loops are unrolled
            _forms(program, s, curvature, mass, jets, 3)
        else:
            _forms(program, s, curvature, mass, jets, n)
        _determinants(program, s, curvature, mass, jets, jacobian, products)
        _steps(program, jets, n)
        scatter_frames(frame_, frames, start)
        for p in range(count):
            log_eta[start + p] = log_eta_[0, 0, p]
            for a in range(gauge if len(bundles) else 0):
                for entry in range(n * n):
                    bundles[start + p, a, entry] = curvature_[a, entry, p]
        for k, f in enumerate(outputs):
            jets[f, 0] -= affine[0, k]
            for channel in range(jets.shape[1]):
                jets[f, channel] *= affine[1, k]
        if len(single):
            _spread(jets_, outputs, single, start, count)
        if len(double):
            _spread(jets_, outputs, double, start, count)


@part
def _room(rows: int, columns: int) -> Any:
    return complex_lanes(aligned((rows, columns, 2, DOUBLES)))


@part
def _clear(array: Any, zero: Any) -> None:
    for row in range(array.shape[0]):
        for column in range(array.shape[1]):
            array[row, column] = zero


@part
def _spread(jets: Floats, outputs: Ints, out: Floats, start: int, count: int) -> None:
    for channel in range(jets.shape[1]):
        for p in range(count):
            for k in range(len(outputs)):
                out[start + p, channel, k] = jets[np.uint64(outputs[k]), channel, p]


@part
def _sections(program: Program, values: Any, frame: Any, s: Any) -> None:
    """Each section's value, then its n covariant derivatives."""
    rows, slopes = program.rows, program.slopes
    for k in range(len(rows)):
        s[k, 0] = values[rows[k]]
        for a in range(len(frame)):
            s[k, 1 + a] = values[0]
    for term in range(len(slopes)):
        for a in range(len(frame)):
            s[slopes[term, 0], 1 + a] += values[slopes[term, 2]] * frame[a, slopes[term, 1]]
    for k in range(len(rows), len(s)):
        one, two = program.factors[k - len(rows), 0], program.factors[k - len(rows), 1]
        s[k, 0] = s[one, 0] * s[two, 0]
        for a in range(len(frame)):
            s[k, 1 + a] = s[one, 1 + a] * s[two, 0] + s[one, 0] * s[two, 1 + a]


@part
def _bend(curvature: Any, mass: Any, jets: Any, f: int) -> None:
    """Subtract the curvature terms from a Hessian, and clear `mass` for the next."""
    top = jets.shape[1] - curvature.shape[1]
    for b in range(len(curvature)):
        for entry in range(curvature.shape[1]):
            jets[f, top + entry] -= mass[b] * curvature[b, entry]
        mass[b] = filled(mass[b], 0)


@part
def _forms(program: Program, s: Any, curvature: Any, mass: Any, jets: Any, n: int) -> None:
    starts, pairs, weights, degrees = program.starts, program.pairs, program.weights, program.degrees
    for f in range(len(starts) - 1):
        for term in range(starts[f], starts[f + 1]):
            k, other = np.uint64(pairs[term, 0]), np.uint64(pairs[term, 1])
            half = weights[term] / 2  # the term is half * s conj(r) plus its conjugate
            left, right = s[k, 0] * half, s[other, 0]
            value = left.real * right.real + left.imag * right.imag
            jets[f, 0] += 2 * value
            for b in range(len(mass)):
                mass[b] += value * (degrees[k, b] + degrees[other, b])
            for a in range(n):
                d = s[k, 1 + a] * half
                slope = d * conjugate(right) + s[other, 1 + a] * conjugate(left)
                jets[f, 1 + a] += slope.real
                jets[f, 1 + n + a] += slope.imag
                for b in range(n):
                    product = d * conjugate(s[other, 1 + b])
                    jets[f, 1 + (2 + a) * n + b] += product.real + product.imag
                    jets[f, 1 + (2 + b) * n + a] += product.real - product.imag
        _bend(curvature, mass, jets, f)


@part
def _steps(program: Program, jets: Any, n: int) -> None:
    """Each step adds a function h(u, v) of two registers: d dbar h = h_u d dbar u + h_v d dbar v + cross terms."""
    steps, constants = program.steps, program.constants
    for step in range(len(steps)):
        kind, c = steps[step, 0], constants[step]
        f, u, v = np.uint64(steps[step, 1]), np.uint64(steps[step, 2]), np.uint64(steps[step, 3])
        if kind == PRODUCTS:
            by_u, by_v, cross = jets[v, 0] * c, jets[u, 0] * c, filled(jets[u, 0], c)
            jets[f, 0] += by_u * jets[u, 0]
        else:
            inverse, v = 1 / (jets[u, 0] + c), u
            jets[f, 0] = 0 - log(inverse) if kind == LOG else inverse
            by_u, by_v = inverse if kind == LOG else 0 - inverse * inverse, filled(inverse, 0)
            cross = by_u * inverse * (-0.5 if kind == LOG else -1.0)
        for channel in range(1, jets.shape[1]):
            jets[f, channel] += by_u * jets[u, channel] + by_v * jets[v, channel]
        for a in range(n):
            du, dv = pair(jets[u, 1 + a], jets[u, 1 + n + a]) * cross, pair(jets[v, 1 + a], jets[v, 1 + n + a]) * cross
            for b in range(n):
                eu, ev = pair(jets[u, 1 + b], jets[u, 1 + n + b]), pair(jets[v, 1 + b], jets[v, 1 + n + b])
                jets[f, 1 + (2 + a) * n + b] += packed(du, ev) + packed(dv, eu)


@part
def _determinants(program: Program, s: Any, curvature: Any, mass: Any, jets: Any, work: Any, products: Any) -> None:
    """With J = dp, J J^H + ridge = L L^H, U = L^-1 J, V_a = L^-1 D_a J and W_a = V_a U^H:

    d_a is tr W_a, and d_a dbar_b is <V_a, V_b> - <W_a, W_b>, less curvatures weighted by J conj(L^-H U).
    """
    jacobian, ridges, degrees, n = program.jacobian, program.ridges, program.degrees, s.shape[1] - 1
    equations, coordinates = jacobian.shape
    for level in range(len(ridges)):
        f = len(program.starts) - 1 + level
        zero = pair(jets[f, 0], jets[f, 0])
        for j in range(equations):  # Gram and Schmidt; the first rows of `products` hold L
            for c in range(1 + n):
                for i in range(coordinates):
                    work[c * equations + j, i] = s[jacobian[j, i], c] if jacobian[j, i] >= 0 else zero
            pivot = _overlap(work, j, j).real + ridges[level, j]
            for k in range(j):
                products[j, k] = _overlap(work, j, k)
                pivot -= square(products[j, k])
            jets[f, 0] += log(pivot)
            products[j, j] = zero + 1 / sqrt(pivot)
            for c in range(1 + n):
                for i in range(coordinates):
                    value = work[c * equations + j, i]
                    for k in range(j):
                        value -= products[j, k] * work[c * equations + k, i]
                    work[c * equations + j, i] = value * products[j, j].real
        solved = (1 + n) * equations
        for j in range(equations - 1, -1, -1):
            for i in range(coordinates):
                value = work[j, i]
                for k in range(j + 1, equations):
                    value -= conjugate(products[k, j]) * work[solved + k, i]
                work[solved + j, i] = value * products[j, j].real
                if jacobian[j, i] >= 0:
                    share = (s[jacobian[j, i], 0] * conjugate(work[solved + j, i])).real
                    for b in range(len(mass)):
                        mass[b] += share * degrees[jacobian[j, i], b]
            for a in range(n):
                for k in range(equations):
                    products[(1 + a) * equations + j, k] = _overlap(work, (1 + a) * equations + j, k)
                jets[f, 1 + a] += products[(1 + a) * equations + j, j].real
                jets[f, 1 + n + a] += products[(1 + a) * equations + j, j].imag
            for a in range(n):
                for b in range(n):
                    one, two = (1 + a) * equations + j, (1 + b) * equations + j
                    value = _overlap(work, one, two) - _overlap(products, one, two)
                    jets[f, 1 + (2 + a) * n + b] += value.real + value.imag
        _bend(curvature, mass, jets, f)


@part
def _overlap(rows: Any, one: int, two: int) -> Any:
    value = rows[one, 0] * conjugate(rows[two, 0])
    for i in range(1, rows.shape[1]):
        value += rows[one, i] * conjugate(rows[two, i])
    return value
