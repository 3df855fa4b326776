"""A SIMD vector of sixteen numbers, as a Numba type for kernels.

Vectors take Python's arithmetic, comparisons, `abs`, `min`, `max`, `int`, `float`, `complex` and `math.sqrt`, and mix
with scalars, so one function can serve a single point and sixteen. Their lanes hold booleans or 32-bit numbers, and
LLVM compiles them to any processor's vector instructions. Numba alone vectorises neither loops as short as the gradient
check nor scattered reads of pixels.

Start a sum with `broadcast(0.0)`, and choose between values with `where`.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, lower_cast, lower_getattr, models, register_model, type_callable

MODULE_CODE = sys._getframe().f_code  # The kernel cache takes a digest of this module as it was loaded.
VECTOR_WIDTH = 16  # A vector has this many lanes.
Vector: TypeAlias = Any

# These are the kinds of element. Each kind can hold the values of the kinds before it.
BOOLEAN = 0
INTEGER = 1
REAL = 2
COMPLEX = 3
_ELEMENTS = ir.IntType(1), ir.IntType(32), ir.FloatType()
_SCALARS = types.boolean, types.int32, types.float32, types.complex64


class VectorType(types.Type):  # type: ignore[misc]
    """This is Numba's type for a vector with one kind of element."""

    def __init__(self, kind: int) -> None:
        self.kind = kind
        super().__init__(f"vector of {_SCALARS[kind]}")

    def unify(self, context: Any, other: Any) -> VectorType | None:
        return _common_type(self, other)


def kind_of(numba_type: Any) -> int | None:
    """Return the kind of element of a scalar or vector type, or None for any other type."""
    if isinstance(numba_type, VectorType):
        return numba_type.kind
    families = types.Boolean, types.Integer, types.Float, types.Complex
    return next((kind for kind, family in enumerate(families) if isinstance(numba_type, family)), None)


def _common_type(*operands: Any, min_kind: int = BOOLEAN) -> VectorType | None:
    """Return the vector type that can hold all operands, or None unless all are numeric and one is a vector."""
    kinds = [kind for kind in map(kind_of, operands) if kind is not None]
    has_vector = len(kinds) == len(operands) and any(isinstance(each, VectorType) for each in operands)
    return VectorType(max(*kinds, min_kind)) if has_vector else None


def vector_of(element: Any, count: int = VECTOR_WIDTH) -> Any:
    """Return the LLVM type of a vector of these elements."""
    return ir.VectorType(element, count)


def _machine_type(kind: int) -> Any:
    """Return the LLVM type for a kind of vector. A complex one is a pair of real vectors."""
    return ir.LiteralStructType([_machine_type(REAL)] * 2) if kind == COMPLEX else vector_of(_ELEMENTS[kind])


register_model(VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, _machine_type(vector.kind)))


def integer_constant(numbers: Any) -> Any:
    """Return a constant LLVM vector of these integers."""
    return ir.Constant(vector_of(_ELEMENTS[INTEGER], len(numbers)), list(numbers))


def emit_broadcast(builder: Any, value: Any) -> Any:
    """Emit code that puts one scalar into every lane."""
    first = builder.insert_element(vector_of(value.type)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, integer_constant([0] * VECTOR_WIDTH))


def complex_parts(builder: Any, value: Any) -> tuple[Any, Any]:
    """Emit code that splits a complex value into its real and imaginary parts."""
    return builder.extract_value(value, 0), builder.extract_value(value, 1)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of a named LLVM function whose return type is `result`."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def emit_instruction(builder: Any, result: Any, opcode: str, *operands: Any) -> Any:
    """Emit an LLVM instruction for which llvmlite's builder has no method."""
    instruction = ir.Instruction(builder.block, result, opcode, operands)
    arguments = ", ".join(f"{operand.type} {operand.get_reference()}" for operand in operands)
    instruction.descr = lambda text: text.append(f"{opcode} {arguments}\n")
    builder._insert(instruction)
    return instruction


def _cast(context: Any, builder: Any, source: Any, target: VectorType, value: Any) -> Any:
    """Emit the conversion of a scalar, or of a vector of a lower kind, to a vector type."""
    if not isinstance(source, VectorType):
        value = context.cast(builder, value, source, _SCALARS[target.kind])
        if target.kind == COMPLEX:
            return cgutils.pack_struct(
                builder, [emit_broadcast(builder, part) for part in complex_parts(builder, value)]
            )
        return emit_broadcast(builder, value)
    if source.kind == BOOLEAN < target.kind:
        value = builder.zext(value, _machine_type(INTEGER))
    if source.kind < REAL <= target.kind:
        value = builder.sitofp(value, _machine_type(REAL))
    return cgutils.pack_struct(builder, [value, value.type(None)]) if source.kind < COMPLEX == target.kind else value


for _source in (types.Boolean, types.Number, VectorType):
    lower_cast(_source, VectorType)(_cast)


def _define(
    functions: list[Any], count: int, min_kind: int, emit: Callable[..., Any], result: int | None = None
) -> None:
    """Make some Python functions of `count` operands work on vectors.

    `emit` gets the operands as vectors of one kind, `min_kind` or higher. The result has that kind too, unless `result`
    names another.
    """

    def typer(*operands: Any) -> VectorType | None:
        common = _common_type(*operands, min_kind=min_kind)
        return VectorType(result) if common and result is not None else common

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common_type(*signature.args, min_kind=min_kind)
        operands = (context.cast(builder, *pair, common) for pair in zip(values, signature.args, strict=True))
        return emit(builder, common and common.kind, *operands)

    signatures = [(VectorType,) * count]
    if count == 2:
        for scalar in (types.Number, types.Boolean):
            signatures += [(VectorType, scalar), (scalar, VectorType)]
    for function in functions:
        type_callable(function)(lambda _: (lambda a: typer(a)) if count == 1 else (lambda a, b: typer(a, b)))
        for operand_types in signatures:
            lower_builtin(function, *operand_types)(lower)


def _componentwise(name: str) -> Callable[..., Any]:
    """Return an emitter for a named LLVM operation, which treats real and imaginary parts separately."""

    def emit(builder: Any, kind: int, *operands: Any) -> Any:
        if kind == COMPLEX:
            parts = zip(*(complex_parts(builder, operand) for operand in operands), strict=True)
            return cgutils.pack_struct(builder, [emit(builder, REAL, *each) for each in parts])
        return getattr(builder, "f" + name if kind == REAL else name)(*operands)

    return emit


def _multiply(builder: Any, kind: int, left: Any, right: Any) -> Any:
    """Emit the product of two vectors, which may be complex."""
    if kind != COMPLEX:
        return _componentwise("mul")(builder, kind, left, right)
    (a, b), (c, d), product = complex_parts(builder, left), complex_parts(builder, right), builder.fmul
    parts = builder.fsub(product(a, c), product(b, d)), builder.fadd(product(a, d), product(b, c))
    return cgutils.pack_struct(builder, parts)


def _comparison(symbol: str) -> Callable[..., Any]:
    """Return an emitter for a comparison, such as "<", of two vectors."""
    return lambda builder, kind, a, b: (builder.fcmp_ordered if kind == REAL else builder.icmp_signed)(symbol, a, b)


def _selection(symbol: str) -> Callable[..., Any]:
    """Return an emitter for the minimum ("<") or the maximum (">") of two vectors."""
    return lambda builder, kind, a, b: builder.select(_comparison(symbol)(builder, kind, b, a), b, a)


def _absolute(builder: Any, kind: int, value: Any) -> Any:
    """Emit the absolute value of a real vector."""
    return emit_call(builder, f"llvm.fabs.v{VECTOR_WIDTH}f32", value.type, value)


def _truncated(builder: Any, kind: int, value: Any) -> Any:
    """Emit a conversion to integers. NaN and overflow give an arbitrary number, and not undefined behaviour."""
    integers = builder.fptosi(value, _machine_type(INTEGER))
    return emit_instruction(builder, integers.type, "freeze", integers)


_define([operator.add, operator.iadd], 2, INTEGER, _componentwise("add"))
_define([operator.sub, operator.isub], 2, INTEGER, _componentwise("sub"))
_define([operator.mul, operator.imul], 2, INTEGER, _multiply)
_define([operator.truediv], 2, REAL, _componentwise("div"))
_define([operator.neg], 1, INTEGER, _componentwise("neg"))
_define([operator.and_, operator.iand], 2, BOOLEAN, _componentwise("and_"))
_define([operator.or_, operator.ior], 2, BOOLEAN, _componentwise("or_"))
_define([operator.invert], 1, BOOLEAN, _componentwise("not_"))
_define([operator.lshift], 2, INTEGER, _componentwise("shl"))
_define([operator.rshift], 2, INTEGER, _componentwise("ashr"))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define([getattr(operator, _name)], 2, INTEGER, _comparison(_sign), BOOLEAN)
_define([min], 2, INTEGER, _selection("<"))
_define([max], 2, INTEGER, _selection(">"))
_define([abs], 1, REAL, _absolute)
_define(
    [math.sqrt],
    1,
    REAL,
    lambda builder, _, value: emit_call(builder, f"llvm.sqrt.v{VECTOR_WIDTH}f32", value.type, value),
)
_define([int], 1, REAL, _truncated, INTEGER)
_define([float], 1, REAL, lambda _, __, value: value)
_define([complex], 2, REAL, lambda builder, _, *parts: cgutils.pack_struct(builder, parts), COMPLEX)


@templates.infer_getattr
class _ComplexAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    """This gives complex vectors the attributes `real` and `imag`."""

    key = VectorType(COMPLEX)
    resolve_real = resolve_imag = staticmethod(lambda _: VectorType(REAL))


lower_getattr(VectorType, "real")(lambda context, builder, _, value: complex_parts(builder, value)[0])
lower_getattr(VectorType, "imag")(lambda context, builder, _, value: complex_parts(builder, value)[1])


def _where(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Implement `where`, which is `yes if condition else no` for each lane."""
    result = _common_type(condition, yes, no) or typing_context.unify_types(yes, no)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (context.cast(builder, values[k], signature.args[k], result) for k in (1, 2))
        if result != VectorType(COMPLEX):
            return builder.select(values[0], a, b)
        parts = zip(complex_parts(builder, a), complex_parts(builder, b), strict=True)
        return cgutils.pack_struct(builder, [builder.select(values[0], *pair) for pair in parts])

    return result(condition, yes, no), generate


def _reduction(name: str) -> Any:
    """Return an intrinsic that reduces a vector to one number by "add" or "max"."""

    def reduce(typing_context: Any, vector: Any) -> Any:
        kind = max(vector.kind, INTEGER)
        element, prefix = _ELEMENTS[kind], "f" if kind == REAL else "s" if name == "max" else ""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = [element(0)] if prefix + name == "fadd" else []
            value = context.cast(builder, values[0], vector, VectorType(kind))
            return emit_call(
                builder,
                f"llvm.vector.reduce.{prefix}{name}.v{VECTOR_WIDTH}{element.intrinsic_name}",
                element,
                *start,
                value,
            )

        return _SCALARS[kind](vector), generate

    return intrinsic(reduce)


def _broadcast(typing_context: Any, number: Any) -> Any:
    """Implement `broadcast`, which puts one number into every lane."""
    vector = VectorType(kind_of(number) or BOOLEAN)
    return vector(number), lambda context, builder, _, values: context.cast(builder, values[0], number, vector)


def _lane_indices(typing_context: Any) -> Any:
    """Implement `lane_indices`, which counts from 0 to `VECTOR_WIDTH` - 1."""
    return VectorType(INTEGER)(), lambda *_: integer_constant(range(VECTOR_WIDTH))


where: Callable[[Any, Any, Any], Any] = intrinsic(_where)
vector_sum: Callable[[Vector], Any] = _reduction("add")  # It takes real, integer and boolean vectors.
vector_max: Callable[[Vector], Any] = _reduction("max")
broadcast: Callable[[complex], Vector] = intrinsic(_broadcast)
lane_indices: Callable[[], Vector] = intrinsic(_lane_indices)
