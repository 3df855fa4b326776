"""The array types that recur."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Grey: TypeAlias = NDArray[np.uint8]  # a picture or mask, (height, width)
Floats: TypeAlias = NDArray[np.floating[Any]]
ComplexArray: TypeAlias = NDArray[np.complexfloating[Any, Any]]  # x + iy
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = NDArray[Any]  # rows of a structured dtype
Row: TypeAlias = Any  # one row of a Table; kernels read its fields as attributes


def concatenate_tables(*tables: Table) -> Table:
    """Tables of one type, end to end. `np.concatenate` takes far longer over their fields than over their bytes."""
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), tables[0].dtype)


def finite_median(values: Floats) -> float:
    """Of the values that are numbers, or 0. A tenth of `np.nanmedian`'s time on short arrays."""
    values = values[values == values]
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0
