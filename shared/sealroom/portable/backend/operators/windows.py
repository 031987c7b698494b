"""Where a convolution reads its source.

Every kind reads it through a window of taps. A plain convolution does so once. The gradient of its input, which is
also a transposed convolution, does so once for each phase of the stride.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from torch import Tensor

from sealroom.portable.backend.tensors import Sizes, integers
from sealroom.portable.kernels.lanes import LANES


class Options(NamedTuple):
    stride: Sizes
    padding: Sizes
    dilation: Sizes
    groups: int


class Reading(NamedTuple):
    """Along one axis, output `outputs[i]` takes tap `taps[t]` times the source at `sources[t] + i * step`."""

    outputs: range
    taps: range
    sources: range
    step: int

    @property
    def positions(self) -> range:
        return range(0, len(self.outputs) * self.step, self.step)


class Index(NamedTuple):
    """Offsets into a tensor. The table holds the first, then the size and stride of four axes, innermost first."""

    table: Tensor
    size: int


class Phase(NamedTuple):
    """Where the positions lie in the source and the output, and where the taps lie in the source and the weight."""

    source_positions: Index
    output_positions: Index
    source_taps: Index
    weight_taps: Index


class Windows(NamedTuple):
    phases: list[Phase]
    pitch: int  # Of a padded plane.
    corner: int  # Where a plane starts in it.
    steps: Sizes  # Its strides.


def _readings(
    backward: bool, size: int, taps: int, outputs: int, stride: int, padding: int, dilation: int
) -> list[Reading]:
    """How one axis of `size` is read: once, or if `backward` once for each phase of the stride."""
    if backward:
        readings, period = [], stride // gcd(stride, dilation)
        for phase in range(min(stride, outputs)):
            first = next((t for t in range(period) if (phase + padding - t * dilation) % stride == 0), taps)
            used, start, step = (
                range(first, taps, period),
                (phase + padding - first * dilation) // stride,
                period * dilation // stride,
            )
            readings.append(
                Reading(range(phase, outputs, stride), used, range(start, start - len(used) * step, -step), 1)
            )
    else:
        readings = [Reading(range(outputs), range(taps), range(-padding, taps * dilation - padding, dilation), stride)]
    return [_without_idle_taps(reading, size) for reading in readings]


def _without_idle_taps(reading: Reading, size: int) -> Reading:
    """Drops the taps that read only padding."""
    span = (len(reading.outputs) - 1) * reading.step
    busy = [t for t, first in enumerate(reading.sources) if -span <= first < size]
    kept = slice(busy[0], busy[-1] + 1) if busy else slice(0)
    return reading._replace(taps=reading.taps[kept], sources=reading.sources[kept])


def _dot(first: Iterable[int], second: Iterable[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def strides_of(sizes: Sizes) -> Sizes:
    return tuple(prod(sizes[i + 1 :]) for i in range(len(sizes)))


def index(offset: int, outer: tuple[int, int], ranges: Sequence[range], strides: Sizes) -> Index:
    """It runs over an outer axis, given as its size and stride, and over a range of each inner one."""
    axes = [outer, *((len(each), each.step * stride) for each, stride in zip(ranges, strides, strict=True))]
    merged = [(1, 1)]
    for size, stride in reversed(axes):
        if merged[-1][0] == 1:
            merged[-1] = size, stride
        elif stride == prod(merged[-1]) or size == 1:
            merged[-1] = size * merged[-1][0], merged[-1][1]
        else:
            merged.append((size, stride))
    first = offset + _dot((each.start for each in ranges), strides)
    table = [n for axis in [*merged, *[(1, 0)] * 3][:4] for n in axis]
    return Index(integers([first, *table]), prod(size for size, _ in axes))


@lru_cache(1024)
def plan_windows(
    source: Sizes, weight: Sizes, strides: Sizes, out: Sizes, out_strides: Sizes, options: Options, backward: bool
) -> Windows:
    """How a plane of the source must be padded, and how each phase reads it.

    It takes the source's shape, and the shapes and strides of the weight and the output.
    """
    batch, channels, *sizes = source
    axes = [_readings(backward, *each) for each in zip(sizes, weight[2:], out[2:], *options[:3], strict=True)]
    before, padded = [], []
    for size, readings in zip(sizes, axes, strict=True):
        ends = [first + i for each in readings for first in each.sources for i in (0, *each.positions[-1:])]
        before.append(-min([0, *ends]))
        padded.append(before[-1] + max([size - 1, *ends]) + 1)
    steps, pitch = strides_of(tuple(padded)), prod(padded)
    if pitch % (8 * LANES) == 0:  # Or the channels of one position would crowd into a few sets of the cache.
        pitch += LANES
    corner, inputs = _dot(before, steps), channels // options.groups
    phases = [
        Phase(
            index(corner, (batch, channels * pitch), [each.positions for each in phase], steps),
            index(0, (batch, out_strides[0]), [each.outputs for each in phase], out_strides[2:]),
            index(0, (inputs, pitch), [each.sources for each in phase], steps),
            index(0, (inputs, strides[not backward]), [each.taps for each in phase], strides[2:]),
        )
        for phase in product(*axes)
    ]
    return Windows(phases, pitch, corner, steps)
