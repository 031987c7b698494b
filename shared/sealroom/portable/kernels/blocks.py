"""The innermost loop of every matrix product: a block of outputs whose sums stay in registers.

The block's shape suits the CPU. It decides which outputs are computed together, never how.
"""

from itertools import chain, product

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.emit import FLOAT, INT64
from sealroom.portable.kernels.lanes import LANES

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
ROWS = 6
COLUMNS, _REGISTER = (64, 16) if "+avx512f" in _FEATURES else (16, 8)


class RegisterBlock:
    """Emits the code for a few rows of a product, and at most `span` of its columns, with every sum in a register."""

    def __init__(self, builder, rows, span, columns):
        self._builder, self._span, self._columns = builder, span, columns
        self._pieces = [(at, min(_REGISTER, span - at)) for at in range(0, span, _REGISTER)]
        kinds = [ir.VectorType(FLOAT, width) for _, width in self._pieces]
        self._sums = [[cgutils.alloca_once(builder, kind) for kind in kinds] for _ in range(rows)]

    def _each_sum(self, rows, body):
        """Calls `body(address, slot, width, count)` for each register, with a count only where it is partly used."""
        builder, (last, _) = self._builder, self._pieces[-1]

        def emit_all(columns):
            for row, slots in zip(rows, self._sums, strict=True):
                for (at, width), slot in zip(self._pieces, slots, strict=True):
                    count = None if columns is None or at < last else builder.sub(columns, INT64(at))
                    body(builder.gep(row, [INT64(at)]), slot, width, count)

        emit.whole_or_part(builder, self._columns, self._span, emit_all)

    def clear(self):
        for slot in chain(*self._sums):
            self._builder.store(slot.type.pointee(None), slot)

    def load(self, rows):
        builder = self._builder
        self._each_sum(rows, lambda at, slot, width, count: builder.store(emit.load(builder, at, width, count), slot))

    def add(self, rows):
        builder = self._builder

        def add_one(at, slot, width, count):
            builder.store(builder.fadd(emit.load(builder, at, width, count), builder.load(slot)), slot)

        self._each_sum(rows, add_one)

    def store(self, rows):
        builder = self._builder
        self._each_sum(rows, lambda at, slot, _, count: emit.store(builder, at, builder.load(slot), count))

    def prefetch(self, rows):
        for row, at in product(rows, range(0, self._span, LANES)):
            emit.prefetch(self._builder, row, INT64(at))

    def multiply(self, lefts, offset_of, panel, strip, depth):
        """Adds lefts[i][offset_of(k)] * panel[k] for each k in turn. The panel's 16-column strips are `strip` apart."""
        builder = self._builder
        corners = [builder.add(builder.mul(strip, INT64(at // LANES)), INT64(at % LANES)) for at, _ in self._pieces]
        with cgutils.for_range(builder, depth) as loop:
            entry, offset = builder.gep(panel, [builder.mul(loop.index, INT64(LANES))]), offset_of(loop.index)
            rights = [
                emit.load(builder, builder.gep(entry, [corner]), width)
                for corner, (_, width) in zip(corners, self._pieces, strict=True)
            ]
            for left, slots in zip(lefts, self._sums, strict=True):
                factor = builder.load(builder.gep(left, [offset]))
                for right, slot in zip(rights, slots, strict=True):
                    factors = emit.splat(builder, factor, right.type.count)
                    builder.store(emit.math(builder, "fma", factors, right, builder.load(slot)), slot)


def or_zeros(builder, is_absent, rows):
    """The addresses of some rows, or if they are absent, of a block's width of zeros for each."""
    zeros = cgutils.global_constant(builder, "zeros", ir.ArrayType(FLOAT, COLUMNS)(None))
    return [builder.select(is_absent, builder.bitcast(zeros, row.type), row) for row in rows]


def each_shape(builder, height, width, few_rows, unit):
    """Yields a block of each shape, and its rows. Only the code for the smallest that holds the result will run.

    A block has `ROWS` or `few_rows` rows, and a multiple of `unit` columns.
    """
    columns, done = emit.smaller(builder, width, INT64(COLUMNS)), builder.append_basic_block()
    rounded = builder.and_(builder.add(columns, INT64(unit - 1)), INT64(-unit))
    is_short = builder.zext(builder.icmp_signed("<=", height, INT64(few_rows)), INT64)
    switch = builder.switch(builder.add(rounded, is_short), done)
    for span, (short, rows) in product(range(unit, COLUMNS + 1, unit), enumerate((ROWS, few_rows))):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(INT64(span + short), builder.block)
        yield RegisterBlock(builder, rows, span, columns), rows
        builder.branch(done)
    builder.position_at_end(done)
