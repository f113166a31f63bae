"""`ag.sparse`: a SciPy sparse matrix that multiplies tensors."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any, NoReturn

import numpy as np

from .._core import Array, Node, real_dtype, wrap
from .._ops.complex_parts import from_parts
from .._ops.complex_products import by_parts, parts_of
from .._ops.indexing import in_range
from .._ops.sparse import sparse_product
from .array_tensor import ArrayTensor, like_array
from .labels import composite
from .tensor import Tensor, as_tensor, holds_tensor, numeric_copy

_TABLES = ("columns", "row_starts", "entries", "imag_entries")  # the last only if it is complex


class SparseMatrix:
    """A constant sparse matrix, made by `ag.sparse`. Multiply with `@`, from either side."""

    __array_ufunc__ = None  # so that arrays and tensors leave `x @ self` to this class
    ndim = 2

    def __init__(
        self, tables: list[Array], shape: tuple[int, int], dtype: np.dtype[Any], transposed: bool
    ) -> None:
        self._tables = [
            x if isinstance(x, Tensor) else wrap(Node(x)).named(name)
            for x, name in zip(tables, _TABLES, strict=False)
        ]
        self._shape, self._dtype, self._transposed = shape, dtype, transposed

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the entries."""
        return self._dtype

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._tables[0].size

    @functools.cached_property
    def T(self) -> SparseMatrix:
        """The transpose, which shares this matrix's memory."""
        return SparseMatrix(self._tables, self._shape[::-1], self._dtype, not self._transposed)

    def dot(self, x: Any) -> Any:
        """The same as `self @ x`."""
        return self @ x

    def toarray(self) -> np.ndarray[Any, Any]:
        """The matrix as a dense NumPy array."""
        from scipy.sparse import csr_array

        columns, starts, *parts = self._arrays()
        shape = self._shape[::-1] if self._transposed else self._shape
        entries = from_parts(*parts) if parts[1:] else parts[0]
        dense = csr_array((entries, columns, starts), shape).toarray()
        return dense.T if self._transposed else dense

    def __matmul__(self, x: Any) -> Any:
        return _like(x, _matmul(self, _operand(x)))

    def __rmatmul__(self, x: Any) -> Any:
        return _like(x, _matmul(_operand(x), self))

    def __mul__(self, other: Any = None) -> NoReturn:
        raise TypeError(
            "a matrix from ag.sparse only multiplies with @. Write A @ x for np.dot(A, x), and "
            "scale or negate the product, as in -2 * (A @ x)."
        )

    __rmul__ = __neg__ = __mul__

    def __repr__(self) -> str:
        return f"<ag.sparse {self._shape[0]}x{self._shape[1]} {self._dtype}, {self.nnz} entries>"

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self._arrays(), self._shape, self._dtype, self._transposed)

    def _arrays(self) -> list[Array]:
        return [x.numpy() if x._node.scopes else x._node.value for x in self._tables]

    def _times(self, x: Array, from_right: bool) -> Array:
        """The product with the first axis of `x`. A complex one is made of real ones."""
        is_traced = any(table._node.scopes for table in self._tables)
        x = as_tensor(x) if is_traced else x
        columns, starts, *parts = self._tables if isinstance(x, Tensor) else self._arrays()
        params = {"length": self._shape[from_right], "transposed": self._transposed != from_right}
        dtype = np.result_type(self._dtype, x.dtype)
        working = np.dtype(np.int64) if dtype.kind == "b" else real_dtype(dtype)
        factors = [y if y.dtype == working else y.astype(working) for y in parts_of(x)]
        found = by_parts(
            lambda y, m: sparse_product(y, m, columns, starts, **params), factors, parts
        )
        return found if found.dtype == dtype else found.astype(dtype)


def _like(x: Any, product: Array) -> Any:
    """The product with an array of `autograd_core.numpy` acts as an array too."""
    return like_array(product) if type(x) is ArrayTensor else product


def _operand(x: Any) -> Array:
    if hasattr(x, "toarray"):
        raise TypeError(
            "ag.sparse multiplies dense arrays only. Write A @ (B @ x), or multiply the two "
            "matrices in SciPy first."
        )
    if holds_tensor(x):
        return as_tensor(x)
    return x if type(x) is np.ndarray and x.dtype == np.float64 else numeric_copy(x)


@functools.partial(composite, label="sparse_matmul")
def _matmul(a: Any, b: Any) -> Array:
    from_right = isinstance(b, SparseMatrix)
    matrix, x = (b, a) if from_right else (a, b)
    axis = x.ndim - 1 if from_right else max(x.ndim - 2, 0)
    if not x.ndim or x.shape[axis] != matrix.shape[not from_right]:
        raise ValueError(
            f"ag.sparse: shapes {a.shape} and {b.shape} do not fit in a matrix product. "
            + ("Transpose or reshape one of them." if x.ndim else "Scale the product instead.")
        )
    if not axis:
        return matrix._times(x, from_right)
    return np.moveaxis(matrix._times(np.moveaxis(x, axis, 0), from_right), 0, axis).copy()


def sparse(matrix: Any, shape: tuple[int, int] | None = None) -> SparseMatrix:
    """A copy of a SciPy sparse matrix or array, which multiplies tensors and arrays with `@`.

    It is a constant: gradients flow through a product to the dense factor. That may be a vector,
    a matrix or a stack of matrices. Time and memory follow the number of stored entries.

    With a `shape`, `matrix` is SciPy's `(data, indices, indptr)` for compressed rows. These may be
    arguments of `ag.jit`, and `data` and `indices` may be padded with zeros to a fixed length.

    >>> import scipy.sparse
    >>> differences = sparse(scipy.sparse.diags([-1.0, 1.0], [0, 1], (2, 3)))
    >>> differences @ np.array([1.0, 4.0, 9.0])
    array([3., 5.])
    """
    if shape is not None:
        return _from_compressed_rows(matrix, shape)
    if isinstance(matrix, SparseMatrix):
        return matrix
    module = sys.modules.get("scipy.sparse")
    if module is None or not module.issparse(matrix):
        raise TypeError(
            f"ag.sparse takes a SciPy sparse matrix, not a {type(matrix).__name__}. Make one with "
            "scipy.sparse.csr_array."
        )
    if matrix.ndim != 2:
        raise ValueError(f"ag.sparse takes two axes, not the shape {matrix.shape}. Reshape it.")
    rows = _checked_rows(matrix)
    index = np.int32 if max(*rows.shape, rows.nnz) < 2**31 else np.int64
    parts = parts_of(rows.data)
    tables = [rows.indices.astype(index), rows.indptr.astype(index), *map(np.array, parts)]
    return SparseMatrix(tables, tuple(map(int, rows.shape)), rows.dtype, False)  # type: ignore[arg-type]


def _from_compressed_rows(tables: Any, shape: Any) -> SparseMatrix:
    """The indices may be traced, so they are checked by operations and not in Python."""
    if not isinstance(tables, tuple | list) or len(tables) != 3 or np.shape(shape) != (2,):
        raise TypeError("ag.sparse with a shape takes (data, indices, indptr), (rows, columns).")
    # New handles, so that a later write to the caller's tensors cannot get past the checks.
    entries, columns, starts = (as_tensor(x).copy() for x in tables)
    rows, width = map(operator.index, shape)
    if entries.requires_grad:
        raise TypeError(
            "ag.sparse is a constant, so its data gets no gradient. Pass data.detach()."
        )
    has_integers = columns.dtype.kind == starts.dtype.kind == "i"
    fits = entries.ndim == 1 and columns.shape == entries.shape and starts.shape == (rows + 1,)
    if not (has_integers and fits) or min(rows, width) < 0:
        raise ValueError(
            f"ag.sparse: data, indices and indptr have shapes {entries.shape}, {columns.shape} and "
            f"{starts.shape}. Give a signed integer index for each entry, and {rows + 1} in indptr."
        )
    message = "ag.sparse: the matrix is malformed: {} at position {{position}}. Build it again."
    outside, falls = message.format("an index is out of range"), message.format("indptr is wrong")
    columns = in_range(columns, low=0, high=width, message=outside)
    starts = in_range(starts, low=0, high=entries.size + 1, message=falls)
    in_range(starts[:1], low=0, high=1, message=falls)
    in_range(starts[1:] - starts[:-1], low=0, high=entries.size + 1, message=falls)
    return SparseMatrix([columns, starts, *parts_of(entries)], (rows, width), entries.dtype, False)


def _checked_rows(matrix: Any) -> Any:
    """A copy as compressed rows. SciPy's C code and ours both trust every index."""
    try:
        own = matrix.copy()  # this checks the indices of coordinates
        if hasattr(own, "check_format"):
            own.check_format(full_check=True)
        rows = own.tocsr()
        rows.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"ag.sparse: the matrix is malformed: {error}. Build it again.") from None
    rows.sum_duplicates()
    return rows
