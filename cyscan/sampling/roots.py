"""Every root of a Laurent polynomial in one of its variables, for many values of the others at once."""

from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.kernels import (
    DOUBLES,
    aligned,
    complex_lanes,
    complex_zero,
    filled,
    kernel,
    lanes,
    maximum,
    part,
    square,
    total,
)

MAX_ITERATIONS = 60
TOLERANCE = 1e-12  # on the square of the relative step; the iteration is cubic, so the next step is below rounding
SETTLED = 1e-18  # the same for one root while others still move, when the iteration is only quadratic


@kernel
def slice_roots(characters: Ints, coefficients: Complexes, axis: int, z: Complexes) -> tuple[Complexes, Floats]:
    """Solve f = sum_m c_m z^m = 0 for z[axis], given the other rows of z (variables, a multiple of DOUBLES slices).

    Returns the roots (degree, slices), NaN where they were not found, and |z_a df/dz_a|^2 (variables, degree, slices).
    """
    variables, slices = z.shape
    low, reach = characters[:, axis].min(), np.abs(characters).max()
    degree = characters[:, axis].max() - low
    roots, slopes = np.empty((degree, slices), np.complex128), np.empty((variables, degree, slices // DOUBLES, DOUBLES))
    powers_ = aligned((variables, 2 * reach + 1, 2, DOUBLES))
    sums_ = aligned((variables + 1, degree + 1, 2, DOUBLES))  # the coefficients of each z_a df/dz_a, then those of f
    r_, steps_ = aligned((degree, 2, DOUBLES)), aligned((degree, DOUBLES))
    powers, sums, r, slope_lanes = complex_lanes(powers_), complex_lanes(sums_), complex_lanes(r_), lanes(slopes)
    heights, phases = np.empty(degree + 1), np.exp(1j * (2.4 * np.arange(degree) + 0.7))
    zero = complex_zero()
    for block in range(slices // DOUBLES):
        for a in range(variables):
            for p in range(DOUBLES):
                value = z[a, block * DOUBLES + p] if a != axis else 1
                powers_[a, reach + 1, 0, p], powers_[a, reach + 1, 1, p] = value.real, value.imag
            powers[a, reach], inverse = zero + 1, 1 / powers[a, reach + 1]
            for power in range(reach):
                powers[a, reach + power + 1] = powers[a, reach + power] * powers[a, reach + 1]
                powers[a, reach - power - 1] = powers[a, reach - power] * inverse
        sums_.fill(0)
        for m in range(len(characters)):
            term, power = zero + coefficients[m], characters[m, axis] - low
            for a in range(variables):
                term *= powers[a, reach + characters[m, a]]
            sums[variables, power] += term
            for a in range(variables):
                sums[a, power] += term * characters[m, a]
        _first_guess(sums_[variables], heights, phases, r_)
        _aberth(sums[variables], r, lanes(steps_))
        for j in range(degree):
            shift = zero + 1
            for _ in range(-low):
                shift *= r[j]
            for a in range(variables):
                slope = zero
                for power in range(degree, -1, -1):
                    slope = slope * r[j] + sums[a, power]
                slope_lanes[a, j, block] = square(slope / shift)
            for p in range(DOUBLES):
                roots[j, block * DOUBLES + p] = (
                    complex(r_[j, 0, p], r_[j, 1, p]) if steps_[j, p] <= TOLERANCE else np.nan
                )
    return roots, slopes.reshape(variables, degree, slices)


@part
def _first_guess(c: Floats, heights: Floats, phases: Complexes, r: Floats) -> None:
    """Moduli from the slopes of the Newton polygon, which holds for roots of very different sizes."""
    degree = len(r)
    for p in range(DOUBLES):
        for j in range(degree + 1):
            heights[j] = 0.5 * np.log(c[j, 0, p] ** 2 + c[j, 1, p] ** 2)
        left = 0
        while left < degree:
            right = degree
            for j in range(left + 1, degree):
                if (heights[j] - heights[left]) * (right - left) > (heights[right] - heights[left]) * (j - left):
                    right = j
            radius = np.exp((heights[left] - heights[right]) / (right - left))
            for j in range(left, right):
                r[j, 0, p], r[j, 1, p] = radius * phases[j].real, radius * phases[j].imag
            left = right


@part
def _aberth(c: Any, r: Any, steps: Any) -> None:
    """Aberth's simultaneous iteration for the roots r of sum_j c[j] z^j, all as lanes."""
    degree, zero = len(r), c[0] * 0
    for iteration in range(MAX_ITERATIONS):
        largest = filled(zero.real, 0)
        for j in range(degree):
            if iteration and total(steps[j]) <= SETTLED:
                continue
            value, slope, repulsion = c[degree], zero, zero
            for k in range(degree - 1, -1, -1):  # in one loop, the divisions overlap with Horner's chain
                slope, value = slope * r[j] + value, value * r[j] + c[k]
                if k != j:
                    repulsion += 1 / (r[j] - r[k])
            step = value / (slope - value * repulsion)
            r[j] -= step
            steps[j] = square(step) / square(r[j])
            largest = maximum(largest, steps[j])
        if total(largest) <= TOLERANCE:
            break
