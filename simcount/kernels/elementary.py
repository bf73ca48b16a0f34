"""exp, log and trigonometry in plain arithmetic: a call into libm stops a loop vectorizing."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simcount.kernels.jit import formula

# log 2 in two parts, the first so short that its product with an exponent is exact.
_LOG2_HEAD = math.ldexp(math.floor(math.ldexp(math.log(2), 32)), -32)
_LOG2_TAIL = 1.9082149292705877e-10
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS = 1023 << 52
_FRACTION_MASK = (1 << 52) - 1
_MAGNITUDE_MASK = (1 << 63) - 1
# Adding 2^52 to a small whole number leaves it in the low bits.
_WHOLE = 2.0**52
_WHOLE_BITS = (1023 + 52) << 52

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))
_ATANH_SERIES = tuple(1 / (2 * k + 3) for k in range(10))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(11))
_ATAN_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(18))


def _reinterpreted(source: Any, target: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), emit


@intrinsic
def to_bits(typing_context: Any, value: Any) -> Any:
    return _reinterpreted(types.float64, types.int64)


@intrinsic
def from_bits(typing_context: Any, bits: Any) -> Any:
    return _reinterpreted(types.int64, types.float64)


@intrinsic
def polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """c[0] + c[1] x + ..., unrolled as even and odd powers so that two chains run at once."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, packed = arguments
        square = builder.fmul(x, x)

        def multiply_add(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        def horner(powers: range) -> ir.Value:
            total = builder.extract_value(packed, powers[-1])
            for power in powers[-2::-1]:
                total = multiply_add(total, square, builder.extract_value(packed, power))
            return total

        powers = range(len(coefficients))
        return multiply_add(horner(powers[1::2]), x, horner(powers[::2]))

    return types.float64(types.float64, coefficients), emit


@formula
def magnitude_bits(x: float) -> int:
    """An integer that sorts as abs(x) does, with NaN last. A float maximum would not vectorize."""
    return to_bits(x) & _MAGNITUDE_MASK


@formula
def reciprocal(x: float) -> float:
    """1 / x, in a way that stops the compiler moving the division into a loop."""
    return 1.0 / x


@formula
def exp(x: float) -> float:
    """e^x, with x held within +-708."""
    x = -708.0 if x < -708.0 else x
    x = 708.0 if x > 708.0 else x
    doublings = np.floor(x * (1 / math.log(2.0)) + 0.5)
    rest = (x - doublings * _LOG2_HEAD) - doublings * _LOG2_TAIL
    return polynomial(rest, _EXP_SERIES) * from_bits(to_bits(doublings + (_WHOLE + 1023)) << 52)


@formula
def log_and_gap(excess: float, x: float) -> tuple[float, float]:
    """log(x) and (x - 1) - log(x), for x > 0.

    `excess` is x - 1. Given both, neither result loses digits near x = 1 or near x = 0.
    """
    bits = to_bits(x) + (_ONE_BITS - _ROOT_HALF_BITS)
    doublings = from_bits((bits >> 52) | _WHOLE_BITS) - (_WHOLE + 1023)
    near_one = doublings == 0.0
    fraction = from_bits((bits & _FRACTION_MASK) + _ROOT_HALF_BITS) - 1.0
    fraction = excess if near_one else fraction
    # log(1 + f) = 2 atanh(s) = f - s f + 2 s^3 (1/3 + s^2/5 + ...)
    s = fraction / (2.0 + fraction)
    gap = s * (fraction - 2.0 * s * s * polynomial(s * s, _ATANH_SERIES))
    logarithm = doublings * _LOG2_HEAD + (fraction + (doublings * _LOG2_TAIL - gap))
    return logarithm, gap if near_one else excess - logarithm


@formula
def log(x: float) -> float:
    return log_and_gap(x - 1.0, x)[0]


@formula
def log1p(x: float) -> float:
    return log_and_gap(x, 1.0 + x)[0]


@formula
def sin_cos(angle: float) -> tuple[float, float]:
    turns = angle * (0.5 / math.pi)
    half = math.pi * (turns - np.floor(turns + 0.5))
    sine = half * polynomial(half * half, _SINE_SERIES)
    cosine = polynomial(half * half, _COSINE_SERIES)
    return 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine


@formula
def phase(real: float, imaginary: float) -> float:
    """The argument of a complex number with a positive real part."""
    height = abs(imaginary)
    # Turn by the nearest multiple of 45 degrees, which leaves a tangent below 0.42.
    turned, rise, run = 0.25 * math.pi, height - real, height + real
    if height < (math.sqrt(2.0) - 1.0) * real:
        turned, rise, run = 0.0, height, real
    if real < (math.sqrt(2.0) - 1.0) * height:
        turned, rise, run = 0.5 * math.pi, -real, height
    tangent = rise / run
    return math.copysign(turned + tangent * polynomial(tangent * tangent, _ATAN_SERIES), imaginary)
