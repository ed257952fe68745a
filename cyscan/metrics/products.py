"""Products of small float32 matrices inside a kernel, in tiles that fill the processor's registers."""

from typing import Any

from cyscan.arrays import Floats
from cyscan.kernels import SINGLES, WIDE_REGISTERS, filled, lanes, part


@part
def row_lanes(array: Floats) -> Any:
    return lanes(array.reshape((*array.shape[:-1], array.shape[-1] // SINGLES, SINGLES)))


@part
def product(a: Floats, b: Floats, out: Floats, add: bool) -> None:
    """out = a @ b, or out += a @ b; the rows of `a` come in eights, and the columns of `b` in whole registers."""
    right, result = row_lanes(b), row_lanes(out)
    zero, wide = filled(right[0, 0], 0), right.shape[1] // 2 * 2 * WIDE_REGISTERS
    for j in range(0, wide, 2):
        for m in range(0, len(a), 8):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = zero
            for k in range(len(b)):
                b0, b1 = right[k, j], right[k, j + 1]
                a0, a1, a2, a3 = a[m, k], a[m + 1, k], a[m + 2, k], a[m + 3, k]
                a4, a5, a6, a7 = a[m + 4, k], a[m + 5, k], a[m + 6, k], a[m + 7, k]
                c0, c1, c2, c3 = c0 + a0 * b0, c1 + a1 * b0, c2 + a2 * b0, c3 + a3 * b0
                c4, c5, c6, c7 = c4 + a4 * b0, c5 + a5 * b0, c6 + a6 * b0, c7 + a7 * b0
                d0, d1, d2, d3 = d0 + a0 * b1, d1 + a1 * b1, d2 + a2 * b1, d3 + a3 * b1
                d4, d5, d6, d7 = d4 + a4 * b1, d5 + a5 * b1, d6 + a6 * b1, d7 + a7 * b1
            tile = (c0, c1, c2, c3, c4, c5, c6, c7), (d0, d1, d2, d3, d4, d5, d6, d7)
            for row in range(8):
                for column in range(2):
                    result[m + row, j + column] = tile[column][row] + (result[m + row, j + column] if add else zero)
    for j in range(wide, right.shape[1]):
        for m in range(0, len(a), 4):
            c0 = c1 = c2 = c3 = zero
            for k in range(len(b)):
                b0 = right[k, j]
                c0, c1, c2, c3 = c0 + a[m, k] * b0, c1 + a[m + 1, k] * b0, c2 + a[m + 2, k] * b0, c3 + a[m + 3, k] * b0
            if add:
                c0, c1, c2, c3 = c0 + result[m, j], c1 + result[m + 1, j], c2 + result[m + 2, j], c3 + result[m + 3, j]
            result[m, j], result[m + 1, j], result[m + 2, j], result[m + 3, j] = c0, c1, c2, c3
