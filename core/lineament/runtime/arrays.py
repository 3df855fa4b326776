"""Type aliases for NumPy arrays, and small array functions that NumPy lacks or does slowly."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Grey: TypeAlias = NDArray[np.uint8]  # This is an array of bytes, most often an 8-bit picture or a mask.
Floats: TypeAlias = NDArray[np.floating[Any]]
ComplexArray: TypeAlias = NDArray[np.complexfloating[Any, Any]]  # Points and directions are stored as x + iy.
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = NDArray[Any]  # A table is an array of a structured dtype.
Row: TypeAlias = Any  # This is one row of a table. Kernels read its fields as attributes.


def concatenate_tables(*tables: Table) -> Table:
    """Join tables of one dtype by copying their bytes, because `np.concatenate` is slow on structured arrays."""
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), tables[0].dtype)


def select_rows(table: Table, rows: Ints | Flags) -> Table:
    """Return `table[rows]`. Indexing would copy a structured array field by field, and `take` copies whole rows."""
    return table.take(rows.nonzero()[0] if rows.dtype == np.bool_ else rows)


def read_only(picture: Grey) -> Grey:
    """Return a contiguous, read-only view. Received frames are read-only, and a kernel should need one signature."""
    view = np.ascontiguousarray(picture).view()
    view.setflags(write=False)
    return view


def finite_median(values: Floats) -> float:
    """Return the median of the values that are not NaN, or 0. On short arrays it is ten times as fast as NumPy's."""
    values = values[values == values]
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0
