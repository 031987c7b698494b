"""Convolution whose groups have few channels, as a depthwise one's do. Each lane takes a group of its own.

One image at a time is copied into a padded strip, which stays in the cache. The sums are those of `products`.
Tensors are (image, channel, position), and a weight is (output, tap, group), where taps count a group's inputs too.
`rows` lists where each row of each input starts in the strip. A table has, for each phase of the stride, its numbers
of positions and taps, and then the positions in the strip and the output, and the taps in the strip and the weight.
"""

from sealroom.portable.kernels.aten.panels import pack, unpack_strip
from sealroom.portable.kernels.aten.products import DEPTH
from sealroom.portable.kernels.aten.threads import routine, thread_number, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, add_to, fma, load, store
from sealroom.portable.kernels.pointers import Floats, Ints, clear, load_optional, stack_floats

CHAINS = 4  # Sums that are worked on together.
_RUN = DEPTH * LANES


@routine
def _add_products(strip: Floats, rows: Ints, count: int, ks: Ints, depth: int, factors: Floats, sums: Floats) -> None:
    """Adds strip[rows[i] + ks[k]] * factors[k] to sums[i], for each k in turn. `sums` needs room for whole `CHAINS`."""
    for i in range(0, count, CHAINS):
        last, own = count - 1, sums + i * LANES
        a0, a1 = strip + rows[i] * LANES, strip + rows[min(i + 1, last)] * LANES
        a2, a3 = strip + rows[min(i + 2, last)] * LANES, strip + rows[min(i + 3, last)] * LANES
        sum0, sum1 = load(own, 0, LANES), load(own, LANES, LANES)
        sum2, sum3 = load(own, 2 * LANES, LANES), load(own, 3 * LANES, LANES)
        for k in range(depth):
            at, factor = ks[k] * LANES, load(factors, k * LANES, LANES)
            sum0, sum1 = fma(load(a0, at, LANES), factor, sum0), fma(load(a1, at, LANES), factor, sum1)
            sum2, sum3 = fma(load(a2, at, LANES), factor, sum2), fma(load(a3, at, LANES), factor, sum3)
        store(own, 0, LANES, sum0)
        store(own, LANES, LANES, sum1)
        store(own, 2 * LANES, LANES, sum2)
        store(own, 3 * LANES, LANES, sum3)


@routine
def _pack_image(
    x: Floats, channel_step: int, step: int, inputs: int, height: int, width: int, lanes: int, rows: Ints, strip: Floats
) -> None:  # fmt: skip
    for channel in range(inputs):
        for row in range(height):
            source = x + (channel * channel_step + row * width * step)
            pack(source, step, inputs * channel_step, width, lanes, strip + rows[channel * height + row] * LANES, 0)


@helper
def _unpack(strip, count, lanes, out, step, across):
    if step == 1:
        unpack_strip(strip, LANES, count, lanes, out, across)
    elif across == 1:
        for i in range(count):
            store(out, i * step, lanes, load(strip, i * LANES, LANES))
    else:
        for i in range(count):
            for lane in range(lanes):
                out[i * step + lane * across] = strip[i * LANES + lane]


@threaded
def convolve(
    start: int, stop: int, x: Floats, weight: Floats, bias: Floats, out: Floats, rows: Ints, table: Ints,
    scratch: Floats, scratch_size: int, padded: int, phases: int,
    groups: int, inputs: int, outputs: int, taps: int, height: int, width: int, positions: int,
    x_image: int, x_channel: int, x_step: int, out_image: int, out_channel: int, out_step: int,
) -> None:  # fmt: skip
    """An item is sixteen groups of one image. `bias` is (output, group)."""
    strip, factors, sums = scratch + thread_number() * scratch_size, stack_floats(_RUN), stack_floats(_RUN)
    results, strips = strip + padded * LANES, -(-groups // LANES)
    clear(strip, padded * LANES)
    for item in range(start, stop):
        image, j = item // strips, item % strips * LANES
        lanes, source = min(LANES, groups - j), x + (image * x_image + j * inputs * x_channel)
        _pack_image(source, x_channel, x_step, inputs, height, width, lanes, rows, strip)
        for n in range(outputs):
            phase, shift = table, load_optional(bias, n * groups + j, lanes, 0.0)
            for _ in range(phases):
                count, depth, sources = phase[0], phase[1], phase + 2
                places, ks = sources + count, sources + 2 * count
                for first in range(0, max(depth, 1), DEPTH):
                    run = min(DEPTH, depth - first)
                    for k in range(run):
                        tap = n * taps + ks[depth + first + k]
                        store(factors, k * LANES, LANES, load(weight, tap * groups + j, lanes))
                    for top in range(0, count, LANES * CHAINS):
                        block = min(LANES * CHAINS, count - top)
                        clear(sums, (block + CHAINS) * LANES)
                        _add_products(strip, sources + top, block, ks + first, run, factors, sums)
                        for i in range(block):
                            at = places[top + i] * LANES
                            so_far = load(results, at, LANES) if first else shift
                            store(results, at, LANES, so_far + load(sums, i * LANES, LANES))
                phase = ks + 2 * depth
            corner = out + (image * out_image + (j * outputs + n) * out_channel)
            _unpack(results, positions, lanes, corner, out_step, outputs * out_channel)


@threaded
def weight_gradient(
    start: int, stop: int, x: Floats, zeros: Floats, grad: Floats, rows: Ints, table: Ints,
    scratch: Floats, scratch_size: int, padded: int, batch: int,
    groups: int, inputs: int, outputs: int, taps: int, height: int, width: int, positions: int,
    x_image: int, x_channel: int, x_step: int, grad_image: int, grad_channel: int, grad_step: int,
) -> None:  # fmt: skip
    """Adds the gradient to `zeros`. An item is sixteen groups. A run of `DEPTH` terms may span several images."""
    strip, factors = scratch + thread_number() * scratch_size, stack_floats(_RUN)
    count, sources = table[1], table + 2
    ks, room = sources + 2 * positions, (count + CHAINS) * LANES
    clear(strip, padded * LANES + outputs * room)
    for j in range(start * LANES, stop * LANES, LANES):
        lanes = min(LANES, groups - j)
        for image in range(batch):
            source, done = x + (image * x_image + j * inputs * x_channel), 0
            _pack_image(source, x_channel, x_step, inputs, height, width, lanes, rows, strip)
            while done < positions:
                term = image * positions + done
                run = min(DEPTH - term % DEPTH, positions - done)
                for n in range(outputs):
                    upstream = grad + (image * grad_image + (j * outputs + n) * grad_channel + done * grad_step)
                    sums = strip + (padded * LANES + n * room)
                    pack(upstream, grad_step, outputs * grad_channel, run, lanes, factors, 0)
                    _add_products(strip, ks, count, sources + done, run, factors, sums)
                    if (term + run) % DEPTH == 0 or term + run == batch * positions:
                        for i in range(count):
                            add_to(zeros, (n * taps + ks[count + i]) * groups + j, lanes, load(sums, i * LANES, LANES))
                        clear(sums, room)
                done += run
