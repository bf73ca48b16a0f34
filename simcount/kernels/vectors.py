"""Numbers side by side, for loops that the compiler would not keep in vector registers by itself.

A vector is one cache line: 8 doubles, or 16 singles. It takes +, -, * and < with another or with
a plain number, and LLVM maps it onto whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
Vector = Any


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"vector({width} x {element})")


def _vector_of(element: Any) -> _VectorType:
    return _VectorType(element, WIDTH * 64 // element.bitwidth)


@register_model(_VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _lanes(builder: Any, vector: Any, chosen: Any) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), list(chosen))
    return builder.shuffle_vector(vector, vector, indices)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if given == wanted:
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    number = context.cast(builder, value, given, wanted.element)
    return _lanes(
        builder, builder.insert_element(blank, number, ir.IntType(32)(0)), [0] * wanted.width
    )


def _teach(
    symbol: Callable[..., Any], emit: Callable[[Any, Any, Any], Any], compares: bool = False
) -> None:
    @type_callable(symbol)
    def result(context: Any) -> Any:
        def of(left: Any, right: Any) -> Any:
            if not isinstance(left, _VectorType):
                return None
            return _VectorType(types.boolean, left.width) if compares else left

        return of

    @lower_builtin(symbol, _VectorType, types.Any)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        return emit(builder, arguments[0], _as_vector(context, builder, arguments[1], right, left))


for _symbol in (operator.add, operator.iadd):
    _teach(_symbol, ir.IRBuilder.fadd)
_teach(operator.sub, ir.IRBuilder.fsub)
_teach(operator.mul, ir.IRBuilder.fmul)
_teach(operator.or_, ir.IRBuilder.or_)
_teach(operator.and_, ir.IRBuilder.and_)
_teach(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_teach(operator.ge, lambda builder, a, b: builder.fcmp_ordered(">=", a, b), compares=True)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, start = signature.args[0], arguments[1]
    assert kind.layout == "C"
    array, vector = context.make_array(kind)(context, builder, arguments[0]), _vector_of(kind.dtype)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.width - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    pointer = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(array.data, [start]), pointer)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """The vector at array.flat[start]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _vector_of(array.dtype)(array, types.int64), emit


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.int64, _vector_of(array.dtype)), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, start: Any) -> Any:
    """Ask for array.flat[start] to be brought into cache. Past the end, that does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        to_read, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, to_read, keep_close, is_data])

    return types.none(array, types.int64), emit


@intrinsic
def repeated(typing_context: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], number, signature.return_type)

    return _vector_of(number)(number), emit


@intrinsic
def where(typing_context: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As in numpy. `chosen` may be a plain number, or all three may."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _as_vector(context, builder, arguments[1], chosen, otherwise)
        return builder.select(arguments[0], vector, arguments[2])

    return otherwise(condition, chosen, otherwise), emit


@intrinsic
def any_lane(typing_context: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(condition.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), emit


def _folded(vector: _VectorType, combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Combine the two halves, until one number is left."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rest, half = arguments[0], vector.width // 2
        while half:
            low, high = range(half), range(half, 2 * half)
            rest = combine(builder, _lanes(builder, rest, low), _lanes(builder, rest, high))
            half //= 2
        return builder.extract_element(rest, ir.IntType(32)(0))

    return vector.element(vector), emit


@intrinsic
def sum_of_lanes(typing_context: Any, vector: Any) -> Any:
    return _folded(vector, ir.IRBuilder.fadd)


@intrinsic
def least_lane(typing_context: Any, vector: Any) -> Any:
    return _folded(
        vector, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )
