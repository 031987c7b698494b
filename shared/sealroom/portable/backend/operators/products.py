"""Matrix products."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import gcd
from typing import NamedTuple

from torch import Tensor, get_num_threads

from sealroom.portable.backend.registry import replaces
from sealroom.portable.backend.tensors import Result, Sizes
from sealroom.portable.kernels.aten import products
from sealroom.portable.kernels.aten.threads import ABSENT, thread_count
from sealroom.portable.kernels.blocks import ROWS
from sealroom.portable.kernels.lanes import LANES


class _Plan(NamedTuple):
    kernel: Callable[..., None]
    items: int
    work: int
    shape: Sizes
    numbers: Sizes


def _parts(threads: int, count: int, height: int, width: int) -> tuple[int, int, int]:
    """Cuts results into parts that the threads can share evenly. Gives the number in all, and a part's shape."""
    down = across = 1
    pieces = 1 if count >= 8 * threads else threads // gcd(count, threads)
    for factor in range(2, pieces + 1):
        while pieces % factor == 0:
            pieces //= factor
            # Parts above one another pack the same columns, so cuts between columns are cheaper.
            if width * down * 4 >= height * across and width >= 2 * LANES * across * factor:
                across *= factor
            else:
                down *= factor
    part_height, part_width = -(-height // (down * ROWS)) * ROWS, -(-width // (across * LANES)) * LANES
    return count * -(-height // part_height) * -(-width // part_width), part_height, part_width


@lru_cache(4096)
def _plan(
    rank: int, a: Sizes, a_strides: Sizes, b: Sizes, b_strides: Sizes, start: Sizes, start_strides: Sizes, threads: int
) -> _Plan | None:
    """None if the shapes do not fit or are empty, or if `start` has gaps within a row."""
    if not len(a) == len(b) == rank >= len(start) or 0 in a + b or (*a[:-2], a[-1]) != b[:-1]:
        return None
    shape, (count, height, depth), width = (*a[:-1], b[-1]), (1, *a)[-3:], b[-1]
    steps = [0, 0, 0, *(stride * (size > 1) for size, stride in zip(start, start_strides, strict=True))][-3:]
    broadcasts = all(size in (1, whole) for size, whole in zip(start[::-1], shape[::-1], strict=False))
    if start != ABSENT.shape and not (broadcasts and (steps[2] == 1 or width == 1)):
        return None
    a_strides, b_strides = (0, *a_strides)[-3:], (0, *b_strides)[-3:]
    if count == height == a_strides[2] == 1 and 1 in b_strides[1:]:
        numbers = depth, width, *b_strides[1:]
        return _Plan(products.multiply_vector, -(-width // LANES), depth * width // 2, shape, numbers)
    work = count * (height + LANES) * depth * (width + LANES) // LANES
    items, *part = _parts(min(threads, thread_count(work)), count, height, width)
    return _Plan(
        products.multiply, items, work, shape, (height, depth, width, *part, *a_strides, *b_strides, *steps[:2])
    )


def multiply(rank: int, a: Tensor, b: Tensor, start: Tensor = ABSENT, shape: Sizes = ()) -> Result:
    """start + a @ b, for two matrices or two stacks. The result is contiguous, and may be given another `shape`."""
    plan = _plan(rank, a.shape, a.stride(), b.shape, b.stride(), start.shape, start.stride(), get_num_threads())
    if plan is None:
        return NotImplemented
    kernel, items, work, own_shape, numbers = plan
    out = a.new_empty(*shape or own_shape)
    kernel(items, work, a, b, start, out, *numbers)
    return out


def _add_product(rank: int, start: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Result:
    if alpha == 1 == beta and start.numel() and (out := multiply(rank, a, b, start)) is not NotImplemented:
        return out
    if (out := multiply(rank, a, b)) is NotImplemented:
        return out
    start = start.expand_as(out)
    return out.mul_(alpha) if beta == 0 else out.mul_(alpha).add_(start * beta)


for _rank, _plain, _added in ((2, "mm", "addmm"), (3, "bmm", "baddbmm")):
    replaces(_plain)(partial(multiply, _rank))
    replaces(_added)(partial(_add_product, _rank))
