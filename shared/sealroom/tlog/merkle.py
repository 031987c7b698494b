"""RFC 6962 Merkle trees, kept as the hashes of their complete subtrees.

A complete subtree never changes once its last leaf is appended. So the root and the proofs for any size
can be read from a log that is still growing, and a proof depends only on the size that it was asked for.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Self

from sealroom._base.errors import EvidenceError, InputError

HASH_SIZE = 32
EMPTY_ROOT = hashlib.sha256().digest()


class Node(NamedTuple):
    """The complete subtree over the 2**level leaves that start at `position * 2**level`."""

    level: int
    position: int


Fetch = Callable[[list[Node]], Mapping[Node, bytes]]
"""Looks up stored hashes. Each function here calls it once, for at most two nodes a level."""


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a tree: all that appending and computing the root need, in O(log n) memory."""

    def __init__(self) -> None:
        self.size = 0
        self._edge: list[bytes] = []

    @classmethod
    def restore(cls, size: int, fetch: Fetch) -> Self:
        """The frontier as it was after `size` leaves."""
        frontier = cls()
        frontier.size = size
        frontier._edge = _read([range(size)], fetch)[0]
        return frontier

    def append(self, leaf: bytes) -> dict[Node, bytes]:
        """Add a leaf's hash. Return the subtrees that it completes, the leaf itself first."""
        level, position, digest = 0, self.size, leaf
        completed = {Node(level, position): digest}
        while position & 1:
            level, position, digest = level + 1, position >> 1, node_hash(self._edge.pop(), digest)
            completed[Node(level, position)] = digest
        self._edge.append(digest)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _join(self._edge)


class Tree(Frontier):
    """A tree that keeps every hash, at 64 bytes a leaf, so that no earlier root needs the leaves again."""

    def __init__(self) -> None:
        super().__init__()
        self._levels: dict[int, bytearray] = defaultdict(bytearray)

    def append(self, leaf: bytes) -> dict[Node, bytes]:
        completed = super().append(leaf)
        for node, digest in completed.items():
            self._levels[node.level] += digest
        return completed

    def at(self, size: int) -> Frontier:
        """The frontier as it was after `size` leaves."""
        return Frontier.restore(size, lambda nodes: dict(zip(nodes, map(self._hash, nodes), strict=True)))

    def _hash(self, node: Node) -> bytes:
        return bytes(self._levels[node.level][node.position * HASH_SIZE : (node.position + 1) * HASH_SIZE])


def root(size: int, fetch: Fetch) -> bytes:
    """The root of the first `size` leaves."""
    return Frontier.restore(size, fetch).root()


def inclusion_proof(index: int, size: int, fetch: Fetch) -> list[bytes]:
    """The proof that leaf `index` is among the first `size` leaves."""
    if not 0 <= index < size:
        raise InputError(f"a tree of size {size} has no entry {index}")
    return [_join(hashes) for hashes in _read(_siblings(range(index, index + 1), size), fetch)]


def consistency_proof(old_size: int, new_size: int, fetch: Fetch) -> list[bytes]:
    """The proof that the first `new_size` leaves extend the first `old_size`."""
    if not 0 < old_size <= new_size:
        raise InputError(f"no consistency proof leads from size {old_size} to size {new_size}")
    if old_size == new_size:
        return []
    last = _last_subtree(old_size)
    # A last subtree that starts at 0 is the whole old tree, whose root the verifier already has.
    spans = ([last] if last.start else []) + _siblings(last, new_size)
    return [_join(hashes) for hashes in _read(spans, fetch)]


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    """Check a leaf's hash against a tree. `size` and `root` must come from one verified checkpoint."""
    what = f"the inclusion proof of entry {index} in a tree of size {size}"
    if not 0 <= index < size:
        raise EvidenceError(f"{what} is impossible")
    if _climb(range(index, index + 1), size, [leaf, *proof], what)[1] != root:
        raise EvidenceError(f"{what} does not lead to the tree's root")


def verify_consistency(old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes) -> None:
    """Check that one tree extends another. Size 0 is refused: every tree extends it, so it vouches for none.

    This compares hashes only. An audit must also rehash the entries.
    """
    what = f"the consistency proof from size {old_size} to size {new_size}"
    if not 0 < old_size <= new_size:
        raise EvidenceError(f"{what} is impossible")
    if old_size == new_size:
        if proof or old_root != new_root:
            raise EvidenceError(f"{what} fails: trees of one size must have one root and need no proof")
        return
    last = _last_subtree(old_size)
    if _climb(last, new_size, proof if last.start else [old_root, *proof], what) != (old_root, new_root):
        raise EvidenceError(f"{what} does not lead to both roots")


def _last_subtree(size: int) -> range:
    """The leaves of the smallest complete subtree on a tree's right edge."""
    return range(size & (size - 1), size)


def _siblings(subtree: range, size: int) -> list[range]:
    """The leaves under each sibling on the way from a complete subtree up to the root."""
    start, width, siblings = subtree.start, subtree.stop - subtree.start, []
    while width < size:
        if start & width:
            start -= width
            siblings.append(range(start, start + width))
        elif start + width < size:
            siblings.append(range(start + width, min(start + 2 * width, size)))
        width *= 2
    return siblings


def _climb(subtree: range, size: int, hashes: Sequence[bytes], what: str) -> tuple[bytes, bytes]:
    """From a subtree's hash and its siblings', the roots of the tree that ends with it and of the whole tree."""
    siblings = _siblings(subtree, size)
    if len(hashes) != len(siblings) + 1 or any(len(digest) != HASH_SIZE for digest in hashes):
        raise EvidenceError(f"{what} has the wrong number or size of hashes")
    prefix = whole = hashes[0]
    for sibling, digest in zip(siblings, hashes[1:], strict=True):
        if sibling.start < subtree.start:
            prefix, whole = node_hash(digest, prefix), node_hash(digest, whole)
        else:
            whole = node_hash(whole, digest)
    return prefix, whole


def _cover(span: range) -> list[Node]:
    """The complete subtrees, largest first, that make up one node's leaves."""
    start, nodes = span.start, []
    while start < span.stop:
        level = (span.stop - start).bit_length() - 1
        nodes.append(Node(level, start >> level))
        start += 1 << level
    return nodes


def _read(spans: list[range], fetch: Fetch) -> list[list[bytes]]:
    """The hashes of the subtrees that cover each span, in one fetch."""
    covers = [_cover(span) for span in spans]
    found = fetch([node for cover in covers for node in cover])
    try:
        return [[found[node] for node in cover] for cover in covers]
    except KeyError as missing:
        raise EvidenceError(f"the stored tree lacks {missing}") from None


def _join(hashes: list[bytes]) -> bytes:
    return reduce(lambda right, left: node_hash(left, right), reversed(hashes)) if hashes else EMPTY_ROOT
