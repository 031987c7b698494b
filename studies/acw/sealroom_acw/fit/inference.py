"""States worked out from terminal labels alone, for an arm to train on. See docs/acw-inferred.md.

This knows that states are vectors and answers are recoded linear functions of them. It sees only what every fit sees.
"""

import numpy as np

from sealroom import portable
from sealroom.author import InputError
from sealroom_acw.architecture import Shape
from sealroom_acw.arms import Bank, Histories, ProductReader
from sealroom_acw.fit.training import Labels, train_reader
from sealroom_acw.layout import Array
from sealroom_acw.settings import NewProductReader

UNKNOWN = -1
_PAIRS = 1000  # Enough to single out a register.


def infer_states(
    bank: Bank, histories: Histories, queries: Array, answers: Array, shape: Shape, settings: NewProductReader
) -> Array:
    """(histories, steps + 1, dimension): each register from its last write on, and `UNKNOWN` before it."""
    states = np.indices([shape.field] * shape.dimension, np.int32).reshape(shape.dimension, -1).T
    table = _answer_table(states, queries, answers, shape, settings)
    votes = np.zeros((len(queries), len(states)), np.uint8)
    for asked, given in zip(queries.T, answers.T, strict=True):
        votes += table[asked] == given[:, None]
    symbols = states[votes.argmax(1)]
    cube = table.reshape(-1, *[shape.field] * shape.dimension)
    finals = np.column_stack([_values(np.moveaxis(cube, 1 + i, 1))[column] for i, column in enumerate(symbols.T)])

    live = np.arange(histories.events.shape[1]) < histories.lengths[:, None]
    writes = (bank.addresses[histories.events, None] == np.arange(shape.dimension)) & live[..., None]
    settled = np.pad(writes[:, ::-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1), (0, 0))) == 0
    basis = [_register(histories.sources[kept], finals[kept], states[1:], shape.field) for kept in settled[:, 0].T]
    return np.where(settled, (finals @ np.transpose(basis) % shape.field)[:, None], UNKNOWN)


def _answer_table(states: Array, queries: Array, answers: Array, shape: Shape, settings: NewProductReader) -> Array:
    """(queries, states), where a state is named by its answers to the first queries, which are of full rank.

    A reader learns it from the histories that were asked all of those.
    """
    naming = queries < shape.dimension
    rows = np.flatnonzero(naming.sum(1) == shape.dimension)
    if not len(rows):
        raise InputError(
            f"training.reader_first: no history was asked all of the first {shape.dimension} queries; "
            "raise histories.train or curriculum.rounds"
        )
    names = np.take_along_axis(answers[rows], queries[rows].argsort(1)[:, : shape.dimension], 1)

    def packets(symbols: Array) -> Array:
        return portable.one_hot(symbols, shape.field).reshape(len(symbols), -1)

    reader = ProductReader(shape, settings.units, settings.initial_scale, portable.Rng(settings.seed))
    train_reader(reader, packets(names), Labels.of(queries[rows], answers[rows]), settings)
    return np.vstack([states.T, reader.answer_all(packets(states)).T[shape.dimension :]]).astype(answers.dtype)


def _values(cube: Array) -> Array:
    """The number that each symbol along axis 1 stands for, up to an affine map. Axis 0 is the query.

    A step along another axis changes a query's answers as adding some constant along this one does. Adding that
    constant again and again visits the symbols in order. The query that shows this most clearly decides.
    """
    field, found = cube.shape[1], []
    for matches in (cube[:, :, None, 0] == cube[:, None, :, 1]).reshape(len(cube), field, field, -1).sum(3):
        cycle = [0]
        while len(cycle) < field:
            cycle.append(int(matches[cycle[-1]].argmax()))
        found.append((len(set(cycle)), int(matches.max(1).sum()), cycle))
    return np.argsort(max(found)[2], kind="stable")


def _register(sources: Array, finals: Array, covectors: Array, field: int) -> Array:
    """The covector that reads a register, from histories that never write it: those with one source agree on it."""
    _, firsts, copies = np.unique(sources, axis=0, return_index=True, return_inverse=True)
    differences = finals - finals[firsts[copies]]
    differences = differences[differences.any(1)][:_PAIRS]
    return np.asarray(covectors[np.count_nonzero(differences @ covectors.T % field, axis=0).argmin()])
