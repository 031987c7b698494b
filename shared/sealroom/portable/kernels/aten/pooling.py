"""Pooling over planes without gaps.

A table of windows has three integers for each output along an axis: its first input, its end, and what it counts for
in an average.
"""

import numpy as np

from sealroom.portable.kernels.aten.panels import pack_strip, unpack_strip
from sealroom.portable.kernels.aten.threads import thread_number, threaded
from sealroom.portable.kernels.lanes import LANES, if_less, if_nan, load, splat, store
from sealroom.portable.kernels.pointers import Floats, Ints, clear


@threaded
def average(
    start: int, stop: int, planes: Floats, pooled: Floats, down: Ints, across: Ints,
    size: int, width: int, rows: int, columns: int, backward: bool,
) -> None:  # fmt: skip
    """Fills `pooled` from `planes`, or if `backward` the other way, with their gradients. An item is a plane."""
    for n in range(start, stop):
        plane = planes + n * size
        if backward:
            clear(plane, size)
        for i in range(rows):
            for j in range(columns):
                at, divisor = (n * rows + i) * columns + j, down[3 * i + 2] * across[3 * j + 2]
                first, end = across[3 * j], across[3 * j + 1]
                if backward:
                    share = pooled[at] / np.float32(divisor)
                    for y in range(down[3 * i], down[3 * i + 1]):
                        for x in range(y * width + first, y * width + end):
                            plane[x] += share
                else:
                    total = 0.0
                    for y in range(down[3 * i], down[3 * i + 1]):
                        for x in range(y * width + first, y * width + end):
                            total += plane[x]
                    pooled[at] = total / divisor


@threaded
def largest(
    start: int, stop: int, planes: Floats, pooled: Floats, indices: Ints, down: Ints, across: Ints, scratch: Floats,
    count: int, size: int, width: int, rows: int, columns: int,
) -> None:  # fmt: skip
    """Each window's first largest number or last NaN, and its index (below 2**24). An item is sixteen planes."""
    outputs = rows * columns
    strip = scratch + thread_number() * (size + 2 * outputs) * LANES
    tops, places = strip + size * LANES, strip + (size + outputs) * LANES
    for n in range(start * LANES, stop * LANES, LANES):
        pack_strip(planes + n * size, 1, size, size, count - n, strip)
        for i in range(rows):
            for j in range(columns):
                first, end = across[3 * j], across[3 * j + 1]
                top, place = splat(-np.inf), splat(down[3 * i] * width + first)
                for y in range(down[3 * i], down[3 * i + 1]):
                    for x in range(y * width + first, y * width + end):
                        value = load(strip, x * LANES, LANES)
                        place = if_nan(value, x, if_less(top, value, x, place))
                        top = if_nan(value, value, if_less(top, value, value, top))
                store(tops, (i * columns + j) * LANES, LANES, top)
                store(places, (i * columns + j) * LANES, LANES, place)
        unpack_strip(places, LANES, outputs, count - n, pooled + n * outputs, outputs)
        for at in range(n * outputs, min(n + LANES, count) * outputs):
            indices[at] = np.int32(pooled[at])
        unpack_strip(tops, LANES, outputs, count - n, pooled + n * outputs, outputs)
