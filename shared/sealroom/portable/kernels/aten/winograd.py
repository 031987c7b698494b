"""Winograd's F(2 x 2, 3 x 3), which makes a 2 x 2 tile of a 3 x 3 convolution with 16 products, not 36.

They move between images (batch, channels, height, width) and sixteen matrices (tiles, channels). An item is a tile.
"""

from enum import IntEnum

from sealroom.portable.kernels.aten.panels import pack, unpack_strip
from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, load, splat, store
from sealroom.portable.kernels.pointers import Floats, load_optional, stack_floats

_RUN = 16  # Tiles of one row that are moved together.
_LINE = (2 * _RUN + 2) * LANES
_LINES = 4 * _LINE


class Part(IntEnum):
    """What is transformed. A weight is an image of one tile for each output channel."""

    INPUT, WEIGHT, FLIPPED_WEIGHT, OUTPUT = range(4)


@helper
def _load_four(x, at, step, count):
    return load(x, at, count), load(x, at + step, count), load(x, at + 2 * step, count), load(x, at + 3 * step, count)


@helper
def _store_four(x, at, step, count, values):
    store(x, at, count, values[0])
    store(x, at + step, count, values[1])
    store(x, at + 2 * step, count, values[2])
    store(x, at + 3 * step, count, values[3])


@helper
def _forward(part, values):
    a, b, c, d = values
    if part == Part.INPUT:
        return a - c, b + c, c - b, b - d
    if part == Part.OUTPUT:
        return a, a + b, a - b, 0.0 - b
    if part == Part.FLIPPED_WEIGHT:
        a, c = c, a
    return a, (a + c + b) * 0.5, (a + c - b) * 0.5, c


@helper
def _back(part, values):
    """The transpose of `_forward`, for an output or a weight."""
    a, b, c, d = values
    if part == Part.OUTPUT:
        return a + b + c, b - c - d, d, d
    return a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d, d


@threaded
def transform(
    start: int, stop: int, x: Floats, out: Floats, part: int, first: int, count: int,
    tiles_down: int, tiles_across: int, channels: int, height: int, width: int,
    image_step: int, channel_step: int, down: int, across: int, top: int, left: int,
) -> None:  # fmt: skip
    """Fills `out` (16, count, channels) from the tiles from `first` on, of images padded by `top` and `left` zeros."""
    lines, reach = stack_floats(_LINES), 4 if part == Part.INPUT else 2 if part == Part.OUTPUT else 3
    zero = splat(0.0)
    while start < stop:
        row, column = (first + start) // tiles_across, (first + start) % tiles_across
        run, image = min(_RUN, stop - start, tiles_across - column), x + row // tiles_down * image_step
        y, x0 = row % tiles_down * 2 - top, 2 * column - left
        low, high = max(x0, 0), min(x0 + 2 * run + reach - 2, width)
        for j in range(0, channels, LANES):
            for at in range(0, (2 * run + 2) * LANES, LANES):
                _store_four(lines, at, _LINE, LANES, (zero, zero, zero, zero))
            for i in range(max(0, -y), min(reach, height - y) if low < high else 0):
                source = image + (j * channel_step + (y + i) * down + low * across)
                target = lines + (i * _LINE + (low - x0) * LANES)
                pack(source, across, channel_step, high - low, min(LANES, channels - j), target, 0)
            for at in range(0, (2 * run + reach - 2) * LANES, LANES):
                _store_four(lines, at, _LINE, LANES, _forward(part, _load_four(lines, at, _LINE, LANES)))
            for i in range(4):
                for tile in range(run):
                    values = _forward(part, _load_four(lines, i * _LINE + 2 * tile * LANES, LANES, LANES))
                    _store_four(
                        out, (4 * i * count + start + tile) * channels + j, count * channels, channels - j, values
                    )
        start += run


@threaded
def transform_back(
    start: int, stop: int, products: Floats, bias: Floats, out: Floats, part: int, first: int, count: int,
    tiles_down: int, tiles_across: int, channels: int, height: int, width: int,
) -> None:  # fmt: skip
    """Fills the tiles from `first` on of contiguous images, from `products` (16, count, channels)."""
    lines, reach = stack_floats(_LINES), 2 if part == Part.OUTPUT else 3
    while start < stop:
        row, column = (first + start) // tiles_across, (first + start) % tiles_across
        run, y = min(_RUN, stop - start, tiles_across - column), row % tiles_down * 2
        corner = out + ((row // tiles_down * channels * height + y) * width + 2 * column)
        columns = min(2 * run + reach - 2, width - 2 * column)
        for j in range(0, channels, LANES):
            for i in range(4):
                for tile in range(run):  # Each overwrites the two spare values of the last.
                    values = _load_four(
                        products, (4 * i * count + start + tile) * channels + j, count * channels, channels - j
                    )
                    _store_four(lines, i * _LINE + 2 * tile * LANES, LANES, LANES, _back(part, values))
            shift = load_optional(bias, j, channels - j, 0.0)
            for at in range(0, columns * LANES, LANES):
                a, b, c, d = _back(part, _load_four(lines, at, _LINE, LANES))
                _store_four(lines, at, _LINE, LANES, (a + shift, b + shift, c, d))
            for i in range(min(reach, height - y)):
                unpack_strip(
                    lines + i * _LINE, LANES, columns, channels - j, corner + (j * height + i) * width, height * width
                )
        start += run
