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
from cyscan.kernels import DOUBLES, complex_lanes, conjugate, exp, kernel, lanes, log, pair, part, sqrt, square


class Program(NamedTuple):
    """What to compute, by rows of a `Table`. The functions come out in this order: norms, pairs, determinants."""

    charges: Floats  # (basis, coordinates)
    bend: Floats
    gradients: Ints  # (equations, coordinates): the rows of dp_j / dx_i
    rows: Ints  # of the sections
    degrees: Floats  # (sections, basis)
    slopes: Ints  # (terms, 3): a section, a coordinate, and the row of that partial derivative
    norms: Ints  # (terms, 2): a norm, and a section whose square it includes
    weights: Floats  # of those terms
    floors: Floats  # per norm f: the function is log(f + floor), or f itself where the floor is zero
    pairs: Ints  # (pairs, 3): Re and Im of s conj(r), over exp of the norm in the last column unless that is -1
    jacobian: Ints  # (equations, coordinates): the sections dp_j / dx_i, or -1
    ridges: Floats  # (determinants, equations): the function is log det(dp dp^H + diag(ridge))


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
    (gauge, coordinates), equations, sections = program.charges.shape, len(program.gradients), len(program.rows)
    n = coordinates - gauge - equations
    functions = len(program.floors) + 2 * len(program.pairs) + len(program.ridges)
    x_, frame_ = np.empty((coordinates, 2, DOUBLES)), np.empty((n, coordinates, 2, DOUBLES))
    curvature_, jets_ = np.empty((gauge, n * n, DOUBLES)), np.empty((functions, 1 + 2 * n + n * n, DOUBLES))
    x, frame, curvature, jets = complex_lanes(x_), complex_lanes(frame_), lanes(curvature_), lanes(jets_)
    powers, terms, values = room_for(table, coordinates)
    mirrors, s = _room(gauge + equations, coordinates), _room(sections, 1 + n)
    jacobian, products = _room((2 + n) * equations, coordinates), _room((1 + n) * equations, equations)
    stiffness, log_eta_ = lanes(np.empty((gauge, gauge, DOUBLES))), np.empty((1, 1, DOUBLES))
    stretch = lanes(np.empty((coordinates, DOUBLES)))
    mass = lanes(np.empty((functions, gauge, DOUBLES)))  # what multiplies each curvature in each Hessian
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
        _clear(mass, values[0].real)
        _sections(program, values, frame, s)
        _norms(program, s, curvature, mass, jets)
        _pairs(program, s, curvature, mass, jets)
        _determinants(program, s, curvature, mass, jets, jacobian, products)
        scatter_frames(frame_, frames, start)
        for p in range(count):
            log_eta[start + p] = log_eta_[0, 0, p]
            for a in range(gauge if len(bundles) else 0):
                for entry in range(n * n):
                    bundles[start + p, a, entry] = curvature_[a, entry, p]
        for f in range(functions):
            jets[f, 0] -= affine[0, f]
            for channel in range(jets.shape[1]):
                jets[f, channel] *= affine[1, f]
        if len(single):
            _spread(jets_, single, start, count)
        if len(double):
            _spread(jets_, double, start, count)


@part
def _room(rows: int, columns: int) -> Any:
    return complex_lanes(np.zeros((rows, columns, 2, DOUBLES)))


@part
def _clear(array: Any, zero: Any) -> None:
    for row in range(array.shape[0]):
        for column in range(array.shape[1]):
            array[row, column] = zero


@part
def _spread(jets: Floats, out: Floats, start: int, count: int) -> None:
    for channel in range(jets.shape[1]):
        for p in range(count):
            for f in range(len(jets)):
                out[start + p, channel, f] = jets[f, channel, p]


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


@part
def _weigh(degrees: Floats, section: int, value: Any, mass: Any, f: int) -> None:
    for b in range(degrees.shape[1]):
        mass[f, b] += value * degrees[section, b]


@part
def _bend(curvature: Any, mass: Any, jets: Any, f: int) -> None:
    """Subtract the curvature terms from a Hessian."""
    top = jets.shape[1] - curvature.shape[1]
    for b in range(len(curvature)):
        for entry in range(curvature.shape[1]):
            jets[f, top + entry] -= mass[f, b] * curvature[b, entry]


@part
def _add_slope(jets: Any, f: int, n: int, a: int, d: Any) -> None:
    jets[f, 1 + a] += d.real
    jets[f, 1 + n + a] += d.imag


@part
def _slope(jets: Any, f: int, n: int, a: int) -> Any:
    return pair(jets[f, 1 + a], jets[f, 1 + n + a])


@part
def _norms(program: Program, s: Any, curvature: Any, mass: Any, jets: Any) -> None:
    norms, weights, floors, degrees, n = program.norms, program.weights, program.floors, program.degrees, s.shape[1] - 1
    for term in range(len(norms)):
        f, k, weight = norms[term, 0], norms[term, 1], weights[term]
        value = square(s[k, 0]) * weight
        jets[f, 0] += value
        _weigh(degrees, k, value, mass, f)
        for a in range(n):
            d = s[k, 1 + a] * weight
            _add_slope(jets, f, n, a, d * conjugate(s[k, 0]))
            for b in range(n):
                jets[f, 1 + (2 + a) * n + b] += packed(d, s[k, 1 + b])
    for f in range(len(floors)):
        _bend(curvature, mass, jets, f)
        if floors[f]:
            inverse = 1 / (jets[f, 0] + floors[f])
            jets[f, 0] = 0 - log(inverse)
            for channel in range(1, jets.shape[1]):
                jets[f, channel] *= inverse
            for a in range(n):
                for b in range(n):
                    jets[f, 1 + (2 + a) * n + b] -= packed(_slope(jets, f, n, a), _slope(jets, f, n, b))


@part
def _pairs(program: Program, s: Any, curvature: Any, mass: Any, jets: Any) -> None:
    pairs, degrees, first, n = program.pairs, program.degrees, len(program.floors), s.shape[1] - 1
    for f in range(first, first + 2 * len(pairs)):
        k, other, below = pairs[(f - first) // 2, 0], pairs[(f - first) // 2, 1], pairs[(f - first) // 2, 2]
        phase = -0.5j if (f - first) % 2 else 0.5 + 0j  # the function is phase * s conj(r) plus its conjugate
        left = s[k, 0] * phase
        value = (left * conjugate(s[other, 0])).real * 2
        jets[f, 0] = value
        _weigh(degrees, k, value, mass, f)
        for a in range(n):
            d = s[k, 1 + a] * phase
            _add_slope(jets, f, n, a, d * conjugate(s[other, 0]) + s[other, 1 + a] * conjugate(left))
            for b in range(n):
                product = d * conjugate(s[other, 1 + b])
                jets[f, 1 + (2 + a) * n + b] += product.real + product.imag
                jets[f, 1 + (2 + b) * n + a] += product.real - product.imag
        _bend(curvature, mass, jets, f)
        if below >= 0:
            _divide(jets, f, below, n)


@part
def _divide(jets: Any, f: int, below: int, n: int) -> None:
    """Multiply function f by exp(-function below)."""
    value, inverse = jets[f, 0], exp(0 - jets[below, 0])
    for a in range(n):
        for b in range(n):
            channel, one, two = 1 + (2 + a) * n + b, _slope(jets, below, n, a), _slope(jets, below, n, b)
            jets[f, channel] -= packed(_slope(jets, f, n, a) - one * value, two) + packed(one, _slope(jets, f, n, b))
    jets[f, 0] *= inverse
    for channel in range(1, jets.shape[1]):
        jets[f, channel] = (jets[f, channel] - value * jets[below, channel]) * inverse


@part
def _determinants(program: Program, s: Any, curvature: Any, mass: Any, jets: Any, work: Any, products: Any) -> None:
    """With J = dp, J J^H + ridge = L L^H, U = L^-1 J, V_a = L^-1 D_a J and W_a = V_a U^H:

    d_a is tr W_a, and d_a dbar_b is <V_a, V_b> - <W_a, W_b>, less curvatures weighted by J conj(L^-H U).
    """
    jacobian, ridges, degrees, n = program.jacobian, program.ridges, program.degrees, s.shape[1] - 1
    equations, coordinates = jacobian.shape
    for level in range(len(ridges)):
        f = len(jets) - len(ridges) + level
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
                    _weigh(
                        degrees, jacobian[j, i], (s[jacobian[j, i], 0] * conjugate(work[solved + j, i])).real, mass, f
                    )
            for a in range(n):
                for k in range(equations):
                    products[(1 + a) * equations + j, k] = _overlap(work, (1 + a) * equations + j, k)
                _add_slope(jets, f, n, a, products[(1 + a) * equations + j, j])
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
