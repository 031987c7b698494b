"""Plain loops for matrices of float64. Each sum runs from its first term to its last."""

import math

from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.pointers import Doubles


@helper
def _add_multiple(target, factor, source, count):
    for j in range(count):
        target[j] += factor * source[j]


@threaded
def add_products(
    start: int, stop: int, a: Doubles, b: Doubles, out: Doubles, rows: int, depth: int, width: int
) -> None:
    """out[n] += a[n] @ b[n]. An item is a row of a result."""
    for i in range(start, stop):
        for k in range(depth):
            _add_multiple(out + i * width, a[i * depth + k], b + (i // rows * depth + k) * width, width)


@routine
def _reflect(matrix: Doubles, rows: int, width: int, start: int, normal: Doubles, scale: float, sums: Doubles) -> None:
    """Multiplies the rows and columns from `start` on by I - scale * outer(normal, normal)."""
    for j in range(width - start):
        sums[j] = 0
    for i in range(start, rows):
        _add_multiple(sums, normal[i], matrix + (i * width + start), width - start)
    for i in range(start, rows):
        _add_multiple(matrix + (i * width + start), -scale * normal[i], sums, width - start)


@threaded
def householder_qr(
    start: int, stop: int, rs: Doubles, qs: Doubles, zeros: Doubles, rows: int, width: int, rank: int, spare: int
) -> None:
    """Turns each matrix in `rs` into R, above its diagonal, and each identity in `qs` into Q. The signs are LAPACK's.

    An item is a matrix. Each has `spare` zeros to work in: (rows + 1) * min(rows, width) + max(width, rank).
    """
    steps = min(rows, width)
    for n in range(start, stop):
        r, q, normals = rs + n * rows * width, qs + n * rows * rank, zeros + n * spare
        scales, sums = normals + steps * rows, normals + steps * (rows + 1)
        for k in range(steps):
            corner, normal, squares = r[k * width + k], normals + k * rows, 0.0
            for i in range(k + 1, rows):
                squares += r[i * width + k] * r[i * width + k]
            if squares != 0:
                diagonal = -math.copysign(math.sqrt(corner * corner + squares), corner)
                normal[k], scales[k] = 1, (diagonal - corner) / diagonal
                for i in range(k + 1, rows):
                    normal[i] = r[i * width + k] / (corner - diagonal)
                _reflect(r, rows, width, k, normal, scales[k], sums)
        for k in range(steps - 1, -1, -1):
            _reflect(q, rows, rank, k, normals + k * rows, scales[k], sums)
