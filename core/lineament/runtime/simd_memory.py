"""Memory access for kernels: vector loads, stores and gathers, prefetching, and an atomic counter.

Every array must be contiguous. Even `NUMBA_BOUNDSCHECK=1` does not check `load`, `store` and `gather`, so pad the
array by `VECTOR_WIDTH`, or clamp the offsets.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lineament.runtime.simd import (
    BOOLEAN,
    COMPLEX,
    INTEGER,
    VECTOR_WIDTH,
    Vector,
    VectorType,
    complex_parts,
    emit_broadcast,
    emit_call,
    emit_instruction,
    integer_constant,
    kind_of,
    vector_of,
)

MODULE_CODE = sys._getframe().f_code  # The kernel cache takes a digest of this module as it was loaded.
CACHE_LINE_BYTES = 64


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, element: Any) -> Any:
    """Emit the address of an array's item, as a pointer to `element`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), element.as_pointer())


def _stored_type(context: Any, dtype: Any) -> Any:
    """Return the LLVM type that one vector of an array's items has in memory."""
    return (
        vector_of(ir.FloatType(), 2 * VECTOR_WIDTH)
        if kind_of(dtype) == COMPLEX
        else vector_of(context.get_data_type(dtype))
    )


def _deinterleave(builder: Any, pairs: Any) -> list[Any]:
    """Emit code that splits a vector of double width into its even and its odd lanes."""
    return [builder.shuffle_vector(pairs, pairs, integer_constant(range(part, 2 * VECTOR_WIDTH, 2))) for part in (0, 1)]


def _unpacked(builder: Any, dtype: Any, stored: Any) -> Any:
    """Emit the conversion of a vector from its form in memory to the form in which kernels compute."""
    if kind_of(dtype) == COMPLEX:
        return cgutils.pack_struct(builder, _deinterleave(builder, stored))
    if kind_of(dtype) == BOOLEAN:
        return builder.icmp_unsigned("!=", stored, stored.type(None))
    if kind_of(dtype) == INTEGER and dtype.bitwidth < 32:
        return (builder.sext if dtype.signed else builder.zext)(stored, vector_of(cgutils.int32_t))
    return stored


def _load(typing_context: Any, array: Any, first: Any) -> Any:
    """Implement `load`, which returns the vector of an array's items from index `first` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], _stored_type(context, array.dtype))
        return _unpacked(builder, array.dtype, builder.load(address, align=1))

    return VectorType(kind_of(array.dtype) or BOOLEAN)(array, types.intp), generate


def _load_pairs(typing_context: Any, table: Any, first: Any) -> Any:
    """Implement `load_pairs`, which returns the two halves of 8-byte rows as integers, and 0 past the table's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, words = vector_of(ir.IntType(64)), vector_of(cgutils.int32_t, 2 * VECTOR_WIDTH)
        remaining = builder.sub(context.make_array(table)(context, builder, values[0]).nitems, values[1])
        present = builder.icmp_signed(
            "<",
            integer_constant(range(VECTOR_WIDTH)),
            emit_broadcast(builder, builder.trunc(remaining, cgutils.int32_t)),
        )
        arguments = (
            _address(context, builder, table, values[0], values[1], rows),
            cgutils.int32_t(1),
            present,
            rows(None),
        )
        loaded = emit_call(builder, f"llvm.masked.load.v{VECTOR_WIDTH}i64.p0", rows, *arguments)
        return cgutils.pack_array(builder, _deinterleave(builder, builder.bitcast(loaded, words)))

    return types.UniTuple(VectorType(INTEGER), 2)(table, types.intp), generate


def _store(typing_context: Any, array: Any, first: Any, vector: Any) -> Any:
    """Implement `store`, which writes a vector to an array from index `first` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind, stored = kind_of(array.dtype) or BOOLEAN, _stored_type(context, array.dtype)
        value = context.cast(builder, values[2], vector, VectorType(kind))
        if kind == COMPLEX:
            order = integer_constant([lane + part for lane in range(VECTOR_WIDTH) for part in (0, VECTOR_WIDTH)])
            value = builder.shuffle_vector(*complex_parts(builder, value), order)
        elif value.type != stored:
            value = (builder.zext if kind == BOOLEAN else builder.trunc)(value, stored)
        builder.store(value, _address(context, builder, array, values[0], values[1], stored), align=1)

    return types.void(array, types.intp, vector), generate


def _gather(typing_context: Any, array: Any, offsets: Any, number_type: Any) -> Any:
    """Implement `gather`, which reads a 32-bit number at a byte offset, or at each of a vector of offsets."""
    dtype, is_vector = number_type.dtype, isinstance(offsets, VectorType)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, array, values[0], cgutils.intp_t(0), cgutils.int8_t)
        element = context.get_data_type(dtype)
        if not is_vector:
            return builder.load(builder.bitcast(builder.gep(start, [values[1]]), element.as_pointer()), align=1)
        result = vector_of(element)
        byte_addresses = emit_instruction(builder, vector_of(start.type), "getelementptr i8,", start, values[1])
        addresses = builder.bitcast(byte_addresses, vector_of(element.as_pointer()))
        all_lanes = vector_of(ir.IntType(1))(1)
        name = f"llvm.masked.gather.v{VECTOR_WIDTH}{element.intrinsic_name}.v{VECTOR_WIDTH}p0"
        return emit_call(builder, name, result, addresses, cgutils.int32_t(1), all_lanes, result(None))

    if array.layout != "C" or dtype.bitwidth != 32:
        return None
    return (VectorType(kind_of(dtype) or BOOLEAN) if is_vector else dtype)(array, offsets, number_type), generate


def _atomic_increment(typing_context: Any, counter: Any) -> Any:
    """Implement `atomic_increment`, which adds 1 to an array's first int64 and returns the old value, on any thread."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, counter, values[0], cgutils.intp_t(0), ir.IntType(64))
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Implement `prefetch`, which asks the processor to fetch an item into its cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], cgutils.int8_t)
        hints = map(cgutils.int32_t, (0, 3, 1))  # These ask to read, to keep the line in every cache, and for data.
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(array, types.intp), generate


# `load`, `store` and `gather` do not check bounds. A loaded or stored array needs a whole vector from `first` on.
load: Callable[[Any, int], Vector] = intrinsic(_load)
store: Callable[[Any, int, Vector], None] = intrinsic(_store)
gather: Callable[[Any, Any, type], Any] = intrinsic(_gather)
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
load_pairs: Callable[[Any, int], tuple[Vector, Vector]] = intrinsic(_load_pairs)
atomic_increment: Callable[[Any], int] = intrinsic(_atomic_increment)
