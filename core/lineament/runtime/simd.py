"""Sixteen numbers abreast, as a type for kernels.

Lanes take Python's arithmetic, comparisons, `abs`, `min`, `max`, `int`, `float`, `complex` and `math.sqrt`, and mix
with plain numbers, so one function can serve a single point and sixteen. They hold flags or 32-bit numbers, and become
any processor's vector instructions. Numba alone vectorises neither loops as short as a check nor reads of pixels.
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
VECTOR_WIDTH = 16
Vector: TypeAlias = Any

BOOLEAN, INTEGER, REAL, COMPLEX = range(4)  # each kind can hold those before it
_ELEMENTS = ir.IntType(1), ir.IntType(32), ir.FloatType()
_SCALARS = types.boolean, types.int32, types.float32, types.complex64


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, kind: int) -> None:
        self.kind = kind
        super().__init__(f"lanes of {_SCALARS[kind]}")

    def unify(self, context: Any, other: Any) -> VectorType | None:
        return _common(self, other)


def kind_of(numba_type: Any) -> int | None:
    if isinstance(numba_type, VectorType):
        return numba_type.kind
    families = types.Boolean, types.Integer, types.Float, types.Complex
    return next((kind for kind, family in enumerate(families) if isinstance(numba_type, family)), None)


def _common(*operands: Any, least: int = BOOLEAN) -> VectorType | None:
    """The lanes that can hold all of these numbers; None unless one of them is lanes."""
    kinds = [kind for kind in map(kind_of, operands) if kind is not None]
    abreast = len(kinds) == len(operands) and any(isinstance(each, VectorType) for each in operands)
    return VectorType(max(*kinds, least)) if abreast else None


def vector_of(element: Any, count: int = VECTOR_WIDTH) -> Any:
    return ir.VectorType(element, count)


def _machine_type(kind: int) -> Any:
    return ir.LiteralStructType([_machine_type(REAL)] * 2) if kind == COMPLEX else vector_of(_ELEMENTS[kind])


register_model(VectorType)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _machine_type(lanes.kind)))


def integer_constant(numbers: Any) -> Any:
    return ir.Constant(vector_of(_ELEMENTS[INTEGER], len(numbers)), list(numbers))


def emit_broadcast(builder: Any, value: Any) -> Any:
    """One machine value in every lane."""
    first = builder.insert_element(vector_of(value.type)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, integer_constant([0] * VECTOR_WIDTH))


def complex_parts(builder: Any, value: Any) -> tuple[Any, Any]:
    return builder.extract_value(value, 0), builder.extract_value(value, 1)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def emit_instruction(builder: Any, result: Any, opening: str, *operands: Any) -> Any:
    """An instruction that the builder has no method for."""
    made = ir.Instruction(builder.block, result, opening, operands)
    made.descr = lambda text: text.append(f"{opening} {', '.join(f'{o.type} {o.get_reference()}' for o in operands)}\n")
    builder._insert(made)
    return made


def _cast(context: Any, builder: Any, source: Any, target: VectorType, value: Any) -> Any:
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


def _define(functions: list[Any], count: int, least: int, emit: Callable[..., Any], result: int | None = None) -> None:
    """Teach Numba some functions of `count` operands. `emit` gets them as lanes of one kind, `least` or higher."""

    def typer(*operands: Any) -> VectorType | None:
        common = _common(*operands, least=least)
        return VectorType(result) if common and result is not None else common

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args, least=least)
        operands = (context.cast(builder, *pair, common) for pair in zip(values, signature.args, strict=True))
        return emit(builder, common and common.kind, *operands)

    shapes = [(VectorType,) * count]
    for plain in (types.Number, types.Boolean) if count == 2 else ():
        shapes += [(VectorType, plain), (plain, VectorType)]
    for function in functions:
        type_callable(function)(lambda _: (lambda a: typer(a)) if count == 1 else (lambda a, b: typer(a, b)))
        for shape in shapes:
            lower_builtin(function, *shape)(lower)


def _by_part(name: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: int, *operands: Any) -> Any:
        if kind == COMPLEX:
            parts = zip(*(complex_parts(builder, operand) for operand in operands), strict=True)
            return cgutils.pack_struct(builder, [emit(builder, REAL, *each) for each in parts])
        return getattr(builder, "f" + name if kind == REAL else name)(*operands)

    return emit


def _multiply(builder: Any, kind: int, left: Any, right: Any) -> Any:
    if kind != COMPLEX:
        return _by_part("mul")(builder, kind, left, right)
    (a, b), (c, d), product = complex_parts(builder, left), complex_parts(builder, right), builder.fmul
    parts = builder.fsub(product(a, c), product(b, d)), builder.fadd(product(a, d), product(b, c))
    return cgutils.pack_struct(builder, parts)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: (builder.fcmp_ordered if kind == REAL else builder.icmp_signed)(sign, a, b)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: builder.select(_comparison(sign)(builder, kind, b, a), b, a)


def _magnitude(builder: Any, kind: int, value: Any) -> Any:
    return emit_call(builder, f"llvm.fabs.v{VECTOR_WIDTH}f32", value.type, value)


def _truncated(builder: Any, kind: int, value: Any) -> Any:
    """What is too large or NaN gives some number, where a bare conversion would license the compiler to do anything."""
    whole = builder.fptosi(value, _machine_type(INTEGER))
    return emit_instruction(builder, whole.type, "freeze", whole)


_define([operator.add, operator.iadd], 2, INTEGER, _by_part("add"))
_define([operator.sub, operator.isub], 2, INTEGER, _by_part("sub"))
_define([operator.mul, operator.imul], 2, INTEGER, _multiply)
_define([operator.truediv], 2, REAL, _by_part("div"))
_define([operator.neg], 1, INTEGER, _by_part("neg"))
_define([operator.and_, operator.iand], 2, BOOLEAN, _by_part("and_"))
_define([operator.or_, operator.ior], 2, BOOLEAN, _by_part("or_"))
_define([operator.invert], 1, BOOLEAN, _by_part("not_"))
_define([operator.lshift], 2, INTEGER, _by_part("shl"))
_define([operator.rshift], 2, INTEGER, _by_part("ashr"))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define([getattr(operator, _name)], 2, INTEGER, _comparison(_sign), BOOLEAN)
_define([min], 2, INTEGER, _pick("<"))
_define([max], 2, INTEGER, _pick(">"))
_define([abs], 1, REAL, _magnitude)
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
class _Parts(templates.AttributeTemplate):  # type: ignore[misc]
    key = VectorType(COMPLEX)
    resolve_real = resolve_imag = staticmethod(lambda _: VectorType(REAL))


lower_getattr(VectorType, "real")(lambda context, builder, _, value: complex_parts(builder, value)[0])
lower_getattr(VectorType, "imag")(lambda context, builder, _, value: complex_parts(builder, value)[1])


def _where(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    result = _common(condition, yes, no) or typing_context.unify_types(yes, no)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (context.cast(builder, values[k], signature.args[k], result) for k in (1, 2))
        if result != VectorType(COMPLEX):
            return builder.select(values[0], a, b)
        parts = zip(complex_parts(builder, a), complex_parts(builder, b), strict=True)
        return cgutils.pack_struct(builder, [builder.select(values[0], *pair) for pair in parts])

    return result(condition, yes, no), generate


def _reduction(name: str) -> Any:
    def reduce(typing_context: Any, lanes: Any) -> Any:
        kind = max(lanes.kind, INTEGER)
        element, prefix = _ELEMENTS[kind], "f" if kind == REAL else "s" if name == "max" else ""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = [element(0)] if prefix + name == "fadd" else []
            value = context.cast(builder, values[0], lanes, VectorType(kind))
            return emit_call(
                builder,
                f"llvm.vector.reduce.{prefix}{name}.v{VECTOR_WIDTH}{element.intrinsic_name}",
                element,
                *start,
                value,
            )

        return _SCALARS[kind](lanes), generate

    return intrinsic(reduce)


def _lanes_of(typing_context: Any, number: Any) -> Any:
    lanes = VectorType(kind_of(number) or BOOLEAN)
    return lanes(number), lambda context, builder, _, values: context.cast(builder, values[0], number, lanes)


def _lane_numbers(typing_context: Any) -> Any:
    return VectorType(INTEGER)(), lambda *_: integer_constant(range(VECTOR_WIDTH))


where: Callable[[Any, Any, Any], Any] = intrinsic(_where)  # `yes if condition else no`, lane by lane
vector_sum: Callable[[Vector], Any] = _reduction("add")  # of real, whole or flag lanes
vector_max: Callable[[Vector], Any] = _reduction("max")
broadcast: Callable[[complex], Vector] = intrinsic(_lanes_of)  # one number in every lane
lane_indices: Callable[[], Vector] = intrinsic(_lane_numbers)  # 0 to LANES - 1
