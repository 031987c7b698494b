"""Layer, group and batch normalization. A variance is the mean square around the mean, found in a second pass."""

import math

from sealroom.portable.kernels.aten.sums import Term, inner_product, total
from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, add_to, fma, load, splat, sqrt, store
from sealroom.portable.kernels.pointers import Floats, clear, given, load_optional

ROWS = 64  # How many rows make one partial sum.
_PLAIN, _SQUARE = int(Term.PLAIN), int(Term.SQUARE)


@threaded
def layer_norm(
    start: int, stop: int, x: Floats, gain: Floats, bias: Floats, out: Floats, means: Floats, scales: Floats,
    width: int, epsilon: float,
) -> None:  # fmt: skip
    """Normalizes rows, and keeps each one's mean and one over its deviation. An item is a row."""
    for i in range(start, stop):
        row = x + i * width
        means[i] = total(row, width, _PLAIN, 0.0) / width
        scales[i] = 1 / math.sqrt(total(row, width, _SQUARE, means[i]) / width + epsilon)
        mean, scale = means[i], scales[i]
        for at in range(0, width, LANES):
            left = width - at
            normal = (load(row, at, left) - mean) * scale
            y = fma(normal, load_optional(gain, at, left, 1.0), load_optional(bias, at, left, 0.0))
            store(out, i * width + at, left, y)


@threaded
def layer_norm_backward(
    start: int, stop: int, grad: Floats, x: Floats, gain: Floats, means: Floats, scales: Floats,
    out: Floats, gain_sums: Floats, bias_sums: Floats, height: int, width: int,
) -> None:  # fmt: skip
    """An item is `ROWS` rows, and fills one row of the partial sums for the gain and the bias."""
    for block in range(start, stop):
        clear(gain_sums + block * width, width)
        clear(bias_sums + block * width, width)
        for i in range(block * ROWS, min((block + 1) * ROWS, height)):
            row, result, mean, scale = x + i * width, out + i * width, means[i], scales[i]
            for at in range(0, width, LANES):
                left = width - at
                upstream = load(grad, i * width + at, left)
                add_to(gain_sums, block * width + at, left, upstream * ((load(row, at, left) - mean) * scale))
                add_to(bias_sums, block * width + at, left, upstream)
                store(result, at, left, upstream * load_optional(gain, at, left, 1.0))
            shift = total(result, width, _PLAIN, 0.0) / width
            slope = inner_product(row, result, width, mean) * scale * scale / width
            for at in range(0, width, LANES):
                left = width - at
                store(
                    result, at, left, (load(result, at, left) - fma(load(row, at, left) - mean, slope, shift)) * scale
                )


@threaded
def plane_norm(
    start: int, stop: int, x: Floats, gain: Floats, bias: Floats, out: Floats, means: Floats, scales: Floats,
    running_means: Floats, running_variances: Floats,
    channels: int, size: int, planes: int, group_step: int, plane_step: int,
    measures: bool, momentum: float, epsilon: float,
) -> None:  # fmt: skip
    """Normalizes groups of planes of `size` floats, by the statistics that it measures or else by the running ones.

    An item is a group. Its planes are those numbered group * group_step + n * plane_step, for n below `planes`.
    """
    count = planes * size
    for group in range(start, stop):
        first = x + group * group_step * size
        if measures:
            mean = variance = 0.0
            for n in range(planes):
                mean += total(first + n * plane_step * size, size, _PLAIN, 0.0)
            mean /= count
            for n in range(planes):
                variance += total(first + n * plane_step * size, size, _SQUARE, mean)
            if given(running_means):
                running_means[group] = momentum * mean + (1 - momentum) * running_means[group]
                running_variances[group] = momentum * variance / (count - 1) + (1 - momentum) * running_variances[group]
            variance /= count
        else:
            mean, variance = running_means[group], running_variances[group]
        scale = 1 / math.sqrt(variance + epsilon) if variance or epsilon else 0.0
        means[group], scales[group] = mean, scale
        for n in range(planes):
            plane = group * group_step + n * plane_step
            factor = scale * gain[plane % channels] if given(gain) else scale
            shift = bias[plane % channels] if given(bias) else 0.0
            for at in range(plane * size, (plane + 1) * size, LANES):
                left = (plane + 1) * size - at
                store(out, at, left, fma(load(x, at, left) - mean, factor, shift))


@threaded
def plane_norm_backward(
    start: int, stop: int, grad: Floats, x: Floats, gain: Floats, means: Floats, scales: Floats,
    out: Floats, gain_sums: Floats, bias_sums: Floats,
    channels: int, size: int, planes: int, group_step: int, plane_step: int, measured: bool,
) -> None:  # fmt: skip
    """Fills `out`, and each plane's share of the gradients of the gain and the bias."""
    for group in range(start, stop):
        mean, scale, shift, slope = means[group], scales[group], 0.0, 0.0
        for n in range(planes):
            plane = group * group_step + n * plane_step
            plain = total(grad + plane * size, size, _PLAIN, 0.0)
            along = inner_product(x + plane * size, grad + plane * size, size, mean) * scale
            gain_sums[plane], bias_sums[plane] = along, plain
            factor = gain[plane % channels] if given(gain) else 1.0
            shift, slope = shift + plain * factor, slope + along * factor
        shift, slope = -shift * scale / (planes * size), -slope * scale * scale / (planes * size)
        for n in range(planes):
            plane = group * group_step + n * plane_step
            factor = scale * gain[plane % channels] if given(gain) else scale
            for at in range(plane * size, (plane + 1) * size, LANES):
                left = (plane + 1) * size - at
                through_statistics = fma(load(x, at, left) - mean, slope, shift) if measured else splat(0.0)
                store(out, at, left, fma(load(grad, at, left), factor, through_statistics))


@helper
def _column_sums(x, y, height, width, left, x_center, y_center):
    """The sums of y - y_center, and of that times x - x_center, down sixteen columns. They go in three levels."""
    plain = along = splat(0.0)
    for top in range(0, height, ROWS * ROWS):
        plain_part = along_part = splat(0.0)
        for first in range(top, min(top + ROWS * ROWS, height), ROWS):
            plain_run = along_run = splat(0.0)
            for i in range(first, min(first + ROWS, height)):
                term = load(y, i * width, left) - y_center
                plain_run, along_run = plain_run + term, fma(load(x, i * width, left) - x_center, term, along_run)
            plain_part, along_part = plain_part + plain_run, along_part + along_run
        plain, along = plain + plain_part, along + along_part
    return plain, along


@threaded
def column_norm(
    start: int, stop: int, x: Floats, gain: Floats, bias: Floats, out: Floats, means: Floats, scales: Floats,
    running_means: Floats, running_variances: Floats,
    height: int, width: int, measures: bool, momentum: float, epsilon: float,
) -> None:  # fmt: skip
    """Batch normalization of x (height, width), whose channels come last. An item is sixteen channels."""
    for j in range(start * LANES, stop * LANES, LANES):
        left, zero = width - j, splat(0.0)
        mean, variance = load_optional(running_means, j, left, 0.0), load_optional(running_variances, j, left, 0.0)
        if measures:
            center = _column_sums(x + j, x + j, height, width, left, zero, zero)[0] / height
            squares = _column_sums(x + j, x + j, height, width, left, center, center)[1]
            if given(running_means):
                store(running_means, j, left, center * momentum + mean * (1 - momentum))
                store(running_variances, j, left, squares / (height - 1) * momentum + variance * (1 - momentum))
            mean, variance = center, squares / height
        scale = 1.0 / sqrt(variance + epsilon)
        store(means, j, left, mean)
        store(scales, j, left, scale)
        factor, shift = scale * load_optional(gain, j, left, 1.0), load_optional(bias, j, left, 0.0)
        for i in range(height):
            store(out, i * width + j, left, fma(load(x, i * width + j, left) - mean, factor, shift))


@threaded
def column_norm_backward(
    start: int, stop: int, grad: Floats, x: Floats, gain: Floats, means: Floats, scales: Floats,
    out: Floats, gain_grad: Floats, bias_grad: Floats, height: int, width: int, measured: bool,
) -> None:  # fmt: skip
    for j in range(start * LANES, stop * LANES, LANES):
        left = width - j
        mean, scale = load(means, j, left), load(scales, j, left)
        plain, along = _column_sums(x + j, grad + j, height, width, left, mean, splat(0.0))
        store(gain_grad, j, left, along * scale)
        store(bias_grad, j, left, plain)
        factor, shift, slope = (
            scale * load_optional(gain, j, left, 1.0),
            plain / height,
            along * scale * scale / height,
        )
        for i in range(height):
            upstream = load(grad, i * width + j, left)
            if measured:
                upstream -= fma(load(x, i * width + j, left) - mean, slope, shift)
            store(out, i * width + j, left, upstream * factor)
