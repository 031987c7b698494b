"""A convolution, and both its gradients, as one matrix product over indexed memory.

The product's rows and its shared index each run over up to four nested axes, such as (image, row, column) or (channel,
tap row, tap column). An index is nine integers: an offset, and then the size and stride of each axis, innermost first.
Channels of the result fill the lanes, so strides, dilation and small images cost nothing extra.
"""

from sealroom.portable.kernels.aten.panels import pack, strip_size, unpack_strip
from sealroom.portable.kernels.aten.products import DEPTH, HEIGHT, WIDTH, multiply_run
from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, load, store
from sealroom.portable.kernels.pointers import Floats, Ints, clear, stack_floats, stack_ints

_TILE = HEIGHT * (WIDTH + LANES)


@routine
def _expand(index: Ints, first: int, count: int, offsets: Ints) -> None:
    """Lists the offsets of `count` entries of an index, from the entry `first` on."""
    done, stride = 0, index[2]
    while done < count:
        rest, offset = first + done, index[0]
        run = min(index[1] - rest % index[1], count - done)
        for axis in range(1, 9, 2):
            if rest:
                rest, offset = rest // index[axis], offset + rest % index[axis] * index[axis + 1]
        for i in range(run):
            offsets[done + i] = offset + i * stride
        done += run


@helper
def _consecutive(offsets, at, count):
    """How many offsets, from this one on, follow one another in memory."""
    stop = at + 1
    while stop < count and offsets[stop] == offsets[stop - 1] + 1:
        stop += 1
    return stop - at


@threaded
def pad(
    start: int, stop: int, x: Floats, out: Floats, pitch: int, corner: int,
    layers: int, rows: int, width: int, layer_step: int, row_step: int,
) -> None:  # fmt: skip
    """Copies planes into zeroed planes that are `pitch` floats apart. An item is a plane."""
    for plane in range(start, stop):
        clear(out + plane * pitch, pitch)
        for layer in range(layers):
            for row in range(rows):
                source = x + ((plane * layers + layer) * rows + row) * width
                target = out + (plane * pitch + corner + layer * layer_step + row * row_step)
                for j in range(0, width, LANES):
                    store(target, j, width - j, load(source, j, width - j))


@threaded
def pack_indexed(
    start: int, stop: int, x: Floats, panels: Floats, sources: Ints,
    depth: int, width: int, group_step: int, across: int,
) -> None:  # fmt: skip
    """panels[group][k, j] = x[group * group_step + sources[k] + j * across]. An item is `DEPTH` rows of a strip."""
    runs, strips, strip, offsets = -(-depth // DEPTH), -(-width // LANES), strip_size(depth), stack_ints(DEPTH)
    for item in range(start, stop):
        first, group, j = item % runs * DEPTH, item // runs // strips, item // runs % strips * LANES
        count, columns, k = min(DEPTH, depth - first), min(LANES, width - j), 0
        _expand(sources, first, count, offsets)
        corner, target = x + (group * group_step + j * across), panels + (item // runs * strip + first * LANES)
        if across == 1:  # Channels last.
            for k in range(count):
                store(target, k * LANES, LANES, load(corner, offsets[k], columns))
            continue
        while k < count:
            run = _consecutive(offsets, k, count)
            pack(corner + offsets[k], 1, across, run, columns, target + k * LANES, strip)
            k += run


@threaded
def multiply_indexed(
    start: int, stop: int, a: Floats, panels: Floats, bias: Floats, out: Floats, rows: Ints, ks: Ints, places: Ints,
    height: int, depth: int, width: int, part_height: int, a_step: int, out_step: int, across: int,
) -> None:  # fmt: skip
    """out[places[i] + j * across] = bias[j] + the sum over k of a[rows[i] + ks[k]] * panel[k, j], in each group.

    An item is up to `HEIGHT` rows and `WIDTH` columns of one group.
    """
    row_offsets, k_offsets, tile = stack_ints(HEIGHT), stack_ints(DEPTH), stack_floats(_TILE)
    parts, blocks, strip, listed = -(-height // part_height), -(-width // WIDTH), strip_size(depth), -1
    for item in range(start, stop):
        first, group, j = item % parts * part_height, item // parts // blocks, item // parts % blocks * WIDTH
        count, columns = min(part_height, height - first), min(WIDTH, width - j)
        pitch, panel = strip_size(-(-columns // LANES)), panels + (group * -(-width // LANES) + j // LANES) * strip
        so_far, so_far_down = bias + (group * width + j), 0
        _expand(rows, first, count, row_offsets)
        for k in range(0, max(depth, 1), DEPTH):
            run = min(DEPTH, depth - k)
            if listed != k:
                _expand(ks, k, run, k_offsets)
                listed = k
            multiply_run(
                a + group * a_step, row_offsets, count, k_offsets, run, panel + k * LANES, strip,
                so_far, so_far_down, tile, pitch, columns,
            )  # fmt: skip
            so_far, so_far_down = tile, pitch
        _expand(places, first, count, row_offsets)
        if across == 1:  # Channels last.
            for i in range(count):
                for at in range(0, columns, LANES):
                    place = group * out_step + row_offsets[i] + j + at
                    store(out, place, columns - at, load(tile, i * pitch + at, LANES))
            continue
        if places[2] != 1:  # One phase of a stride, whose outputs lie apart.
            for at in range(columns):
                corner = out + (group * out_step + (j + at) * across)
                for i in range(count):
                    corner[row_offsets[i]] = tile[i * pitch + at]
            continue
        for at in range(0, columns, LANES):
            corner, i = out + (group * out_step + (j + at) * across), 0
            while i < count:
                run = _consecutive(row_offsets, i, count)
                unpack_strip(tile + (i * pitch + at), pitch, run, columns - at, corner + row_offsets[i], across)
                i += run
