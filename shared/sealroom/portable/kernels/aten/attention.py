"""Attention over a block of queries at a time, so that no whole score matrix is stored.

`strides` holds the strides of the batch, head and position axes for each tensor, in the order of the arguments.
"""

import numpy as np

from sealroom.portable.kernels.aten.panels import pack, panel_size, strip_size
from sealroom.portable.kernels.aten.products import multiply_panel
from sealroom.portable.kernels.aten.softmax import exponentiate, largest, scale_row
from sealroom.portable.kernels.aten.sums import inner_product
from sealroom.portable.kernels.aten.threads import routine, thread_number, threaded
from sealroom.portable.kernels.functions import log
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, fma, largest_lane, load, splat, store
from sealroom.portable.kernels.pointers import Floats, Ints, clear, load_optional, stack_floats

QUERIES = 48
_QUERY, _KEY, _VALUE, _MASK, _OUT, _LOG_SUM, _GRAD, _QUERY_GRAD, _KEY_GRAD, _VALUE_GRAD = range(0, 30, 3)


@helper
def _rows(x, strides, place):
    """The address of a (batch, head, position) in a tensor, and the stride between its positions."""
    return x + (place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2]), strides[2]


@routine
def _prepare(scores: Floats, mask: Floats, seen: int, width: int, scale: float) -> None:
    """Scales the scores that a query sees and adds their mask. The rest of the row, up to `width`, becomes zero."""
    for at in range(0, seen, LANES):
        store(scores, at, LANES, fma(load(scores, at, LANES), scale, load_optional(mask, at, seen - at, 0.0)))
    if seen < width:
        clear(scores + seen, width - seen)


@threaded
def attend(
    start: int, stop: int, queries: Floats, keys: Floats, values: Floats, mask: Floats, out: Floats, log_sums: Floats,
    strides: Ints, scratch: Floats, scratch_size: int,
    heads: int, sharing: int, count: int, length: int, size: int, causal: bool, scale: float,
) -> None:  # fmt: skip
    """An item is a block of one head's queries. `sharing` heads read the same keys and values."""
    blocks, none, shares = -(-count // QUERIES), stack_floats(0), stack_floats(QUERIES)
    pitch, short, long = strip_size(-(-length // LANES)), strip_size(size), strip_size(length)
    keys_across = scratch + thread_number() * scratch_size
    values_down = keys_across + panel_size(size, length)
    scores, packed = values_down + panel_size(length, size), -1
    for item in range(start, stop):
        batch, head, turn = item // blocks // heads, item // blocks % heads, item % blocks
        if packed != item // blocks // sharing:
            packed, place = item // blocks // sharing, (batch, head // sharing, 0)
            key, key_step = _rows(keys, strides + _KEY, place)
            value, value_step = _rows(values, strides + _VALUE, place)
            pack(key, 1, key_step, size, length, keys_across, short)
            pack(value, value_step, 1, length, size, values_down, long)
        first = (blocks - 1 - turn // 2 if turn % 2 else turn // 2) * QUERIES  # Evens out a causal mask's work.
        height, place = min(QUERIES, count - first), (batch, head, first)
        width = min(first + height, length) if causal else length
        query, query_step = _rows(queries, strides + _QUERY, place)
        added, mask_step = _rows(mask, strides + _MASK, place)
        result, result_step = _rows(out, strides + _OUT, place)
        log_sum, log_sum_step = _rows(log_sums, strides + _LOG_SUM, place)
        multiply_panel(query, query_step, 1, height, size, keys_across, short, none, 0, scores, pitch, width)
        for i in range(height):
            row, seen = scores + i * pitch, min(first + i + 1, length) if causal else length
            _prepare(row, added + i * mask_step, seen, width, scale)
            top = largest(row, seen)
            top = 0.0 if top == -np.inf else top
            mass = exponentiate(row, row, seen, top)
            shares[i] = 1 / mass if mass else 0.0
            log_sum[i * log_sum_step] = top + largest_lane(log(splat(mass))) if mass else 0.0
        multiply_panel(scores, pitch, 1, height, width, values_down, long, none, 0, result, result_step, size)
        for i in range(height):
            scale_row(result + i * result_step, size, np.float64(shares[i]))


@threaded
def attend_backward(
    start: int, stop: int, queries: Floats, keys: Floats, values: Floats, mask: Floats, out: Floats, log_sums: Floats,
    grad: Floats, query_grads: Floats, key_grads: Floats, value_grads: Floats,
    strides: Ints, scratch: Floats, scratch_size: int,
    heads: int, sharing: int, count: int, length: int, size: int, causal: bool, scale: float,
) -> None:  # fmt: skip
    """An item is one head of keys and values, whose gradients must start as zeros."""
    blocks, none, block_strip = -(-count // QUERIES), stack_floats(0), strip_size(QUERIES)
    pitch, short, long = strip_size(-(-length // LANES)), strip_size(size), strip_size(length)
    keys_across = scratch + thread_number() * scratch_size
    values_across = keys_across + panel_size(size, length)
    keys_down = values_across + panel_size(size, length)
    block = keys_down + panel_size(length, size)
    weights = block + panel_size(QUERIES, size)
    slopes = weights + QUERIES * pitch
    for item in range(start, stop):
        batch, shared = item // (heads // sharing), item % (heads // sharing)
        place = batch, shared, 0
        key, key_step = _rows(keys, strides + _KEY, place)
        value, value_step = _rows(values, strides + _VALUE, place)
        key_grad, key_grad_step = _rows(key_grads, strides + _KEY_GRAD, place)
        value_grad, value_grad_step = _rows(value_grads, strides + _VALUE_GRAD, place)
        pack(key, 1, key_step, size, length, keys_across, short)
        pack(value, 1, value_step, size, length, values_across, short)
        pack(key, key_step, 1, length, size, keys_down, long)
        for turn in range(sharing * blocks):
            first = turn % blocks * QUERIES
            height, place = min(QUERIES, count - first), (batch, shared * sharing + turn // blocks, first)
            width = min(first + height, length) if causal else length
            query, query_step = _rows(queries, strides + _QUERY, place)
            added, mask_step = _rows(mask, strides + _MASK, place)
            result, result_step = _rows(out, strides + _OUT, place)
            log_sum, log_sum_step = _rows(log_sums, strides + _LOG_SUM, place)
            upstream, upstream_step = _rows(grad, strides + _GRAD, place)
            query_grad, query_grad_step = _rows(query_grads, strides + _QUERY_GRAD, place)
            multiply_panel(query, query_step, 1, height, size, keys_across, short, none, 0, weights, pitch, width)
            multiply_panel(
                upstream, upstream_step, 1, height, size, values_across, short, none, 0, slopes, pitch, width
            )
            for i in range(height):
                row, seen = weights + i * pitch, min(first + i + 1, length) if causal else length
                _prepare(row, added + i * mask_step, seen, width, scale)
                exponentiate(row, row, seen, log_sum[i * log_sum_step])
                mean = inner_product(upstream + i * upstream_step, result + i * result_step, size, 0.0)
                for at in range(i * pitch, i * pitch + width, LANES):
                    store(slopes, at, LANES, (load(slopes, at, LANES) - mean) * load(weights, at, LANES) * scale)
            multiply_panel(slopes, pitch, 1, height, width, keys_down, long, none, 0, query_grad, query_grad_step, size)
            for left, right, right_step, sums, step in (
                (slopes, query, query_step, key_grad, key_grad_step),
                (weights, upstream, upstream_step, value_grad, value_grad_step),
            ):
                pack(right, right_step, 1, height, size, block, block_strip)
                multiply_panel(left, 1, pitch, width, height, block, block_strip, sums, step, sums, step, size)
