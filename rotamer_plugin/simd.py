"""Short vectors of numbers for kernels.

LLVM does not vectorise a loop whose length is the vector's own, nor keep its sums in registers.
These types say it outright, and LLVM maps them to whatever the processor has. Their functions
exist only inside kernels, and index an array by its flat, C-order position.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(
        builder.gep(data, [position]), context.get_value_type(lanes).as_pointer()
    )


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Return `value` as a vector, repeating it if it is a number."""
    if isinstance(kind, Lanes):
        return value
    empty = context.get_value_type(lanes)(None)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.count)(None))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, position: Any, count: Any) -> Any:
    """Read `count` numbers. It must be a constant."""
    lanes = Lanes(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=1)

    return lanes(array, position, count), generate


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes), align=1)

    return types.void(array, position, lanes), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    lanes = Lanes(types.float32, count.literal_value)
    return lanes(count), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def below(_: Any, lanes: Any, limit: Any) -> Any:
    """Return an integer whose bit k says whether lane k is less than `limit`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if lanes.dtype == types.float32 else builder.icmp_signed
        bits = compare("<", args[0], _spread(context, builder, args[1], limit, lanes))
        return builder.zext(builder.bitcast(bits, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes, limit), generate


@intrinsic
def inverse_root(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = args[0].type, f"llvm.sqrt.v{lanes.count}f32"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.fdiv(ir.Constant(kind, [1.0] * lanes.count), builder.call(root, args))

    return lanes(lanes), generate


@intrinsic
def clamp(_: Any, lanes: Any, low: Any, high: Any) -> Any:
    """Limit float32 lanes to a range. NaN becomes `low`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for sign, limit, kind in ((">", args[1], low), ("<", args[2], high)):
            limits = _spread(context, builder, limit, kind, lanes)
            value = builder.select(builder.fcmp_ordered(sign, value, limits), value, limits)
        return value

    return lanes(lanes, low, high), generate


@intrinsic
def split(_: Any, lanes: Any) -> Any:
    """Return the whole parts of float32 lanes as int32 lanes, and the fractions."""
    whole = Lanes(types.int32, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = builder.fptosi(args[0], context.get_value_type(whole))
        fractions = builder.fsub(args[0], builder.sitofp(integers, args[0].type))
        return context.make_tuple(builder, signature.return_type, [integers, fractions])

    return types.Tuple([whole, lanes])(lanes), generate


def _define(operation: Any, instruction: str) -> None:
    """Give lanes an arithmetic operator, whose right side is lanes or a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = _spread(context, builder, args[1], right, left)
            if left.dtype == types.float32:
                return getattr(builder, f"f{instruction}")(args[0], other, flags=("contract",))
            return getattr(builder, instruction)(args[0], other)

        return left(left, right), generate

    @overload(operation, jit_options={"forceinline": True})
    def select(left, right):  # type: ignore[no-untyped-def]  # Numba matches it to the lambda.
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
