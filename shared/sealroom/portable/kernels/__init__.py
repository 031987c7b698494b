"""The numba kernels. Importing this package compiles or loads every one, so none is left for later.

Kernels trust the shapes that the ops give them, but check every index that comes from data.
"""

from sealroom import kernel_cache

with kernel_cache.filling():
    from sealroom.portable.kernels import attention, elementwise, indexing, products, rowwise

__all__ = ["attention", "elementwise", "indexing", "products", "rowwise"]
