"""The `Table` and `Program` of `metrics.jets`, run in PyTorch. The last axis of every tensor runs over points.

Steps that do not wait for each other are taken together, and sums are matrix products, which add in a fixed order.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Ints
from cyscan.geometry.evaluation import ZERO, Table
from cyscan.metrics.device.charts import DeviceLevelSet, curvatures, packed_outer, solve_positive, unitary_frame
from cyscan.metrics.formulas import Kind
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.jets import Program
from cyscan.metrics.quotient import LOG_TINY, Functions
from cyscan.sampling.device import ROOM, square


class DeviceTable:
    def __init__(self, table: Table, device: torch.device) -> None:
        coordinates, (axes, powers) = len(table.scales), np.divmod(table.term_powers, table.degree + 1)
        arrays = (
            np.log(table.scales)[:, None],
            _dense(table.term_starts, axes, 1.0 * powers, coordinates),
            _dense(table.row_starts, table.row_terms, table.row_factors, len(table.coefficients)) * table.coefficients,
            _dense(table.axis_starts, table.axes, -np.ones(len(table.axes)), coordinates),
        )
        self.log_scales, self.exponents, self.rows, self.orders = (torch.tensor(a, device=device) for a in arrays)

    def __call__(self, logs: Tensor, angles: Tensor) -> Tensor:
        """The rows, from log |x| and arg x."""
        terms = torch.polar((self.exponents @ (logs + self.log_scales)).exp(), self.exponents @ angles)
        return self.rows @ terms * torch.polar((self.orders @ logs).exp(), self.orders @ angles)


def _dense(starts: Ints, columns: Ints, values: Any, width: int) -> Any:
    matrix = np.zeros((len(starts) - 1, width), values.dtype)
    np.add.at(matrix, (np.repeat(np.arange(len(matrix)), np.diff(starts)), columns), values)
    return matrix


def _rounds(steps: Iterable[Sequence[int]]) -> list[Ints]:
    """The places of the steps (kind, result, a, b), in groups of one kind that need only earlier groups' results."""
    steps, depth = list(steps), dict[int, int]()
    for _, result, a, b in steps:
        depth[result] = max(depth.get(result, 0), 1 + depth.get(a, 0), 1 + depth.get(b, 0))
    keys = [(depth[result], kind) for kind, result, _, _ in steps]
    return [np.flatnonzero([key == wanted for key in keys]) for wanted in sorted(set(keys))]


class DeviceFunctions:
    def __init__(self, functions: Functions, device: torch.device) -> None:
        quotient, (table, program), tensor = (
            functions.quotient,
            functions.compiled,
            partial(torch.tensor, device=device),
        )
        self.table, self.level_set = (
            DeviceTable(table, device),
            DeviceLevelSet(quotient.level_set, program.bend, device),
        )
        self.n, self.offset = quotient.manifold.dimension, quotient.equations.log_eta_offset
        self.program: Any = Program._make(tensor(field) if np.ndim(field) else field for field in program)
        slopes = np.full((len(program.rows), len(program.bend)), ZERO)
        slopes[program.slopes[:, 0], program.slopes[:, 1]] = program.slopes[:, 2]
        pairs, places = np.unique(program.pairs, axis=0, return_inverse=True)
        sums = _dense(program.starts, places.ravel(), program.weights / 2, len(pairs))
        masses = sums[:, None] * program.degrees[pairs].sum(1).T
        self.shift, self.slopes, self.pairs, self.sums, self.masses = map(
            tensor, (quotient.shift[:, None], slopes, pairs.T, sums, masses)
        )
        factors = np.insert(program.factors, 0, np.arange(len(program.rows), len(program.degrees)), 1)
        self.factors = [tensor(factors[group].T) for group in _rounds((0, *row) for row in factors.tolist())]
        self.steps: list[Any] = []
        for group in _rounds(program.steps.tolist()):
            (kinds, results, a, b), constants = program.steps[group].T, program.constants[group]
            targets = np.unique(results)
            numbers = (targets[:, None] == results) * constants if kinds[0] == Kind.PRODUCTS else constants[:, None]
            self.steps.append((kinds[0], *map(tensor, (targets, a, b, numbers))))
        jets = max(len(pairs), program.registers, len(program.steps)) * (1 + self.n) ** 2
        sizes = (
            jets,
            slopes.size * self.n,
            *self.table.rows.shape,
            self.level_set.cones * self.n,
            len(program.bend) ** 2,
        )
        self.block = max(1, 2 * ROOM // max(sizes))  # points at a time

    def __call__(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """log eta, and the jets (functions, channels, points), at points (coordinates, points) with no zero."""
        program = self.program
        logs = self.level_set.moved(2 * (torch.hypot(z.real, z.imag).log() + self.shift)).clamp(min=2 * LOG_TINY) / 2
        angles = torch.atan2(z.imag, z.real)
        x, values = torch.polar(logs.exp(), angles), self.table(logs, angles)
        stretch = 1 / (1 - self.level_set.bend * square(x))
        frame, log_eta = unitary_frame(program.charges, x, stretch, values[program.gradients])
        s, curvature = self._sections(values, frame), curvatures(program.charges, x, stretch, frame)
        jets, forms = logs.new_empty(program.registers, (1 + self.n) ** 2, len(log_eta)), len(self.sums)
        products = s[self.pairs[0], :, None] * s[self.pairs[1]].conj()[:, None]
        mass = torch.tensordot(self.masses, products[:, 0, 0], 1).real
        _fill(jets[:forms], torch.tensordot(self.sums, products, 1), mass, curvature)
        for k, ridge in enumerate(program.ridges, forms):
            _fill(jets[k : k + 1], *self._determinant(s, ridge), curvature)
        for step in self.steps:
            self._step(jets, *step)
        return log_eta + self.offset, jets[program.outputs]

    def _sections(self, values: Tensor, frame: Tensor) -> Tensor:
        """Each section's value, then its n covariant derivatives."""
        s, rows = values.new_empty(len(self.program.degrees), 1 + self.n, values.shape[1]), self.program.rows
        s[: len(rows), 0], s[: len(rows), 1:] = values[rows], (values[self.slopes][:, None] * frame).sum(2)
        for results, one, two in self.factors:
            a, b = s[one], s[two]
            product = a * b[:, :1]
            product[:, 1:] += a[:, :1] * b[:, 1:]
            s[results] = product
        return s

    def _determinant(self, s: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor]:
        """log det A, with A = J J^H + ridge, for `_fill`. Its Hessian is tr(A^-1 d dbar A - A^-1 dA A^-1 dbar A)."""
        sections = self.program.jacobian
        slopes = (s[sections] * (sections >= 0)[:, :, None, None]).transpose(1, 2)  # (equations, 1 + n, coordinates)
        gram = torch.stack([(row[:, None] * slopes.conj()[:, None]).sum(3) for row in slopes])
        matrix = gram[:, :, 0, 0] + ridge.diag()[:, :, None]
        solved, pivots = solve_positive(matrix, gram.flatten(1, 3))
        solved = solved.view(gram.shape)  # (equations, equations, 1 + n, 1 + n)
        jet = solved.diagonal().sum(-1)
        jet[0, 0] = pivots.log().sum(0)
        jet[1:, 1:] -= (solved[:, :, 1:, :1] * solved.transpose(0, 1)[:, :, :1, 1:]).sum((0, 1))
        shares = (solve_positive(matrix, slopes[:, 0])[0] * slopes[:, 0].conj()).real
        return jet[None] / 2, (self.program.degrees[sections.flatten()].T @ shares.flatten(0, 1))[None]

    def _step(self, jets: Tensor, kind: int, results: Tensor, a: Tensor, b: Tensor, numbers: Tensor) -> None:
        """`numbers` is the matrix that adds products up, or what is added before a logarithm or an inverse."""
        top, u = 1 + 2 * self.n, jets[a]
        du = u[:, 1:top].unflatten(1, (2, -1))
        if kind == Kind.PRODUCTS:
            v = jets[b]
            dv, found = v[:, 1:top].unflatten(1, (2, -1)), u * v[:, :1]
            found[:, 1:].addcmul_(v[:, 1:], u[:, :1])
            found[:, top:].add_(packed_outer(du, dv)).add_(packed_outer(dv, du))
            jets[results] = torch.tensordot(numbers, found, 1)
        else:
            r = 1 / (u[:, :1] + numbers[:, None])
            value, slope, curve = (-r.log(), r, -r * r) if kind == Kind.LOG else (r, -r * r, 2 * r**3)
            found = u * slope
            found[:, :1] = value
            found[:, top:].addcmul_(packed_outer(du, du), curve)
            jets[results] = found


def _fill(jets: Tensor, half: Tensor, mass: Tensor, curvature: Tensor) -> None:
    """The channels of f + conj(f), from d_c dbar_d f (functions, 1 + n, 1 + n, points), where 0 is no derivative.

    Each Hessian loses the curvature of each basis class times `mass` (functions, basis, points).
    """
    n, real, imag = half.shape[1] - 1, half.real, half.imag
    real, imag = real + real.transpose(1, 2), imag - imag.transpose(1, 2)
    jets[:, : 1 + n], jets[:, 1 + n : 1 + 2 * n] = real[:, :, 0], imag[:, 1:, 0]
    hessian = jets[:, 1 + 2 * n :]
    torch.add(real[:, 1:, 1:], imag[:, 1:, 1:], out=hessian.unflatten(1, (n, n)))
    for factor, form in zip(mass.unbind(1), curvature):
        hessian.addcmul_(factor[:, None], form, value=-1)


class DeviceInputs:
    """As `Inputs`, but z is (coordinates, points)."""

    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        self.functions, self.device, self.count = DeviceFunctions(inputs.functions, device), device, len(inputs)
        self.means, self.scales = torch.tensor(inputs.affine, device=device)
        self.constants = torch.tensor([*inputs.constants, 1.0], device=device)

    def room(self, *points: int) -> Tensor:
        return torch.zeros(*points, (1 + self.functions.n) ** 2, self.count, device=self.device)

    def evaluate(self, z: Tensor, out: Tensor) -> Tensor:
        """Fill in the jets (points, channels, inputs), and return log eta."""
        found, blocks = [], -(-len(out) // self.functions.block)
        out[:, 0, -len(self.constants) :] = self.constants
        for points, place in zip(z.chunk(blocks, 1), out.chunk(blocks)):
            log_eta, jets = self.functions(points)
            jets[:, 0] -= self.means[:, None]
            place[:, :, : len(jets)] = jets.mul_(self.scales[:, None, None]).permute(2, 1, 0)
            found.append(log_eta)
        return torch.cat(found)
