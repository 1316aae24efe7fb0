"""A vector type for numba.

LLVM vectorises loops over 16 to 64 channels poorly, so the kernels spell their vectors out. These are
LLVM's portable vectors, which it maps to AVX2, AVX-512 or NEON. A number that meets a vector fills its lanes.
`load` and `store` check no bounds, and need an array whose last axis is contiguous.
"""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from espnet2_realtse.layers.kernels import LANES

FEATURES = set(re.findall(r"\+([^,]+)", cpu_target.target_context.codegen().magic_tuple()[2]))
"""Of the processor that numba compiles for, by LLVM's names."""

REGISTER = 16 if "avx512bw" in FEATURES else 8
"""32-bit numbers in its widest register. Narrower processors split each vector."""


class VectorType(types.Type):
    def __init__(self, element: types.Number, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


type Vector = Any
type Emitter = Callable[..., ir.Value | None]
FLOATS = VectorType(types.float32, LANES)


def primitive(result: Callable[..., types.Type | None]) -> Callable[[Emitter], Callable[..., Any]]:
    """Make a function for kernels from `emit(context, builder, signature, *values)`, which writes LLVM IR.

    `result` maps the types of the arguments to that of the result.
    """

    def define(emit: Emitter) -> Callable[..., Any]:
        def function(*arguments: object) -> Any:
            raise TypeError(f"{emit.__name__} runs only inside a kernel")

        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
            value = emit(context, builder, signature, *values)
            return context.get_dummy_value() if value is None else value

        class Template(numba.core.typing.templates.AbstractTemplate):
            key = function

            def generic(self, arguments: tuple[types.Type, ...], keywords: object) -> Any:
                arguments = tuple(map(types.unliteral, arguments))
                return numba.core.typing.signature(result(*arguments), *arguments)

        numba.core.typing.templates.infer_global(function, types.Function(Template))
        return function

    return define


def shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def join(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """One vector from several of one size."""
    size, count = vectors[0].type.count, len(vectors)
    while len(vectors) > 1:
        both = ir.VectorType(ir.IntType(32), 2 * vectors[0].type.count)
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[0])
        vectors = [builder.shuffle_vector(a, b, both(list(range(both.count)))) for a, b in pairs]
    return shuffle(builder, vectors[0], range(size * count))


def splat(builder: ir.IRBuilder, number: ir.Value, count: int) -> ir.Value:
    empty = ir.VectorType(number.type, count)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, number, ir.IntType(32)(0)), [0] * count)


def in_order(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """An empty instruction that needs the register `x`. Or LLVM would regroup long sums, and spill them."""
    if "avx2" not in FEATURES:
        return x
    return builder.asm(ir.FunctionType(x.type, [x.type]), "", "=v,0", [x], side_effect=True)


def as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, like: VectorType) -> ir.Value:
    if isinstance(kind, VectorType):
        return value
    return splat(builder, context.cast(builder, value, kind, like.element), like.count)


def _operands(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> list[ir.Value]:
    pairs = zip(values, signature.args, strict=True)
    return [as_vector(context, builder, value, kind, signature.return_type) for value, kind in pairs]


def _first_vector(*kinds: types.Type) -> VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _define_operator(name: str, instruction: str) -> None:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        operands = _operands(context, builder, signature, values)
        if signature.return_type.element in types.integer_domain:
            return getattr(builder, name)(*operands)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda context: lambda a, b: _first_vector(a, b))
        for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
            lower_builtin(function, *pair)(lower)


for _name, _instruction in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _define_operator(_name, _instruction)


def _address(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any, vector: ir.Type) -> ir.Value:
    """`kinds` and `values` describe an array and then its index."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    strides = [
        *cgutils.unpack_tuple(builder, array.strides)[:-1],
        cgutils.intp_t(kinds[0].dtype.bitwidth // 8),
    ]
    # Axis by axis, so that LLVM takes the outer ones out of a loop.
    address = builder.bitcast(array.data, cgutils.voidptr_t)
    for stride, index, kind in zip(strides, values[1:], kinds[1:], strict=True):
        address = builder.gep(address, [builder.mul(context.cast(builder, index, kind, types.intp), stride)])
    return builder.bitcast(address, vector.as_pointer())


def loader(count: int) -> Callable[..., Vector]:
    """`load(array, *index)`: the `count` numbers that start at an index."""

    @primitive(lambda array, *index: VectorType(array.dtype, count))
    def load(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature.args, values, vector), align=2)

    return load


load = loader(LANES)


type Constant = np.dtype


@functools.cache
def constant(*sizes: int) -> Constant:
    """Sizes that the compiler knows, since they are part of a type. A kernel is compiled for each."""
    return np.dtype((np.int8, sizes))


@primitive(lambda plan: types.UniTuple(types.intp, len(plan.dtype.shape)))
def sizes(context: Any, builder: ir.IRBuilder, signature: Any, plan: ir.Value) -> ir.Value:
    """Of a constant."""
    values = [cgutils.intp_t(size) for size in signature.args[0].dtype.shape]
    return context.make_tuple(builder, signature.return_type, values)


@primitive(lambda width, array, *index: VectorType(array.dtype, width.dtype.shape[0]))
def load_row(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """`load_row(constant(count), array, *index)`: a vector of any length, in as many registers."""
    vector = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature.args[1:], values[1:], vector), align=2)


@primitive(lambda *kinds: types.intp)
def address(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """`address(array, *index)`."""
    return builder.ptrtoint(_address(context, builder, signature.args, values, ir.IntType(8)), cgutils.intp_t)


def zeros(element: types.Number, count: int) -> Callable[[], Vector]:
    kind = VectorType(element, count)
    return primitive(lambda: kind)(lambda context, builder, signature: context.get_value_type(kind)(None))


@primitive(lambda *kinds: types.none)
def store(context: Any, builder: ir.IRBuilder, signature: Any, vector: ir.Value, *values: ir.Value) -> None:
    """`store(vector, array, *index)`."""
    builder.store(vector, _address(context, builder, signature.args[1:], values, vector.type), align=2)


@primitive(lambda *kinds: types.none)
def store_rows(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> None:
    """`store_rows(vectors, starts, offset, onto, array)`: each vector at its start in the flattened array.

    Unless it is empty, `onto` is added. It may be the array, even where a start repeats.
    """
    starts, onto, array = (
        context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 3, 4)
    )
    vectors = cgutils.unpack_tuple(builder, values[0])
    offsets = [builder.load(builder.gep(starts.data, [cgutils.intp_t(row)])) for row in range(len(vectors))]

    def places(base: Any) -> list[ir.Value]:
        first, pointer = builder.gep(base.data, [values[2]]), vectors[0].type.as_pointer()
        return [builder.bitcast(builder.gep(first, [offset]), pointer) for offset in offsets]

    with builder.if_else(cgutils.is_true(builder, onto.nitems)) as cases:
        for adding, case in zip((True, False), cases, strict=True):
            with case:
                pairs = zip(vectors, places(onto), strict=True)
                sums = [builder.fadd(x, builder.load(place, align=4)) if adding else x for x, place in pairs]
                for x, place in zip(sums, places(array), strict=True):
                    builder.store(x, place, align=4)


@primitive(lambda *kinds: types.none)
def prefetch(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> None:
    """`prefetch(array, *index)` starts to bring a cache line near. The index may lie outside the array."""
    address, number = _address(context, builder, signature.args, values, ir.IntType(8)), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, number(0), number(2), number(1)])  # To read, into level 2, as data.


def _array_at(
    context: Any, builder: ir.IRBuilder, kind: types.Array, memory: ir.Value, shape: Any
) -> ir.Value:
    sizes = list(
        itertools.accumulate(shape[:0:-1], builder.mul, initial=cgutils.intp_t(kind.dtype.bitwidth // 8))
    )
    array = context.make_array(kind)(context, builder)
    layout = {"shape": list(shape), "strides": sizes[::-1], "itemsize": sizes[0]}
    context.populate_array(array, data=memory, meminfo=None, **layout)
    return array._getvalue()


@primitive(lambda dtype, *shape: types.Array(dtype.dtype, len(shape), "C"))
def scratch(
    context: Any, builder: ir.IRBuilder, signature: Any, dtype: ir.Value, *shape: ir.Value
) -> ir.Value:
    """`scratch(dtype, *shape)`: a small array on the stack. It lasts to the end, so make none in a loop."""
    kind = signature.return_type
    memory = builder.alloca(context.get_data_type(kind.dtype), functools.reduce(builder.mul, shape))
    memory.align = 64
    return _array_at(context, builder, kind, memory, shape)


@primitive(lambda array, *shape: types.Array(array.dtype, len(shape), "C"))
def view(context: Any, builder: ir.IRBuilder, signature: Any, array: ir.Value, *shape: ir.Value) -> ir.Value:
    """`view(array, *shape)`: the memory from the array's start on. numba's `reshape` calls into C."""
    memory = context.make_array(signature.args[0])(context, builder, array).data
    return _array_at(context, builder, signature.return_type, memory, shape)


@primitive(lambda number: FLOATS)
def fill(context: Any, builder: ir.IRBuilder, signature: Any, number: ir.Value) -> ir.Value:
    return _operands(context, builder, signature, [number])[0]


@primitive(_first_vector)
def if_above(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """`if_above(a, b, then, otherwise)`, lane by lane. A NaN is not above anything."""
    a, b, then, otherwise = _operands(context, builder, signature, values)
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@primitive(lambda vector: vector.element)
def total(context: Any, builder: ir.IRBuilder, signature: Any, vector: ir.Value) -> ir.Value:
    """The sum of the lanes."""
    element, count = vector.type.element, vector.type.count
    kind, name = ir.FunctionType(element, [element, vector.type]), f"llvm.vector.reduce.fadd.v{count}f32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [element(-0.0), vector], fastmath=["reassoc", "contract"])


def halves(builder: ir.IRBuilder, x: ir.Value, rows: int) -> list[ir.Value]:
    """Of a vector that holds several rows in turn, each row's first half and each row's second."""
    half = x.type.count // rows // 2
    return [shuffle(builder, x, [i for i in range(x.type.count) if i // half % 2 == side]) for side in (0, 1)]


def sum_rows(builder: ir.IRBuilder, x: ir.Value, rows: int) -> ir.Value:
    """For four or eight rows. Shuffles are cheap only within four lanes, so those come first."""
    add = builder.add if isinstance(x.type.element, ir.IntType) else builder.fadd
    lanes = np.arange(x.type.count).reshape(rows // 4, 2, 2, -1, 2, 2)

    def fold(x: ir.Value, sides: np.ndarray) -> ir.Value:
        return add(*(shuffle(builder, x, side.ravel().tolist()) for side in sides))

    # The axes are each four rows, their pairs, a pair's rows, each four lanes, their halves, and the lanes.
    x = fold(x, lanes.transpose(4, 0, 1, 3, 5, 2))
    x = fold(x, np.arange(x.type.count).reshape(rows // 4, 2, -1, 2, 2).transpose(3, 0, 2, 1, 4))
    while x.type.count > rows:
        x = add(*halves(builder, x, rows // 4))
    return x


@primitive(lambda *vectors: VectorType(types.float32, len(vectors)))
def totals(context: Any, builder: ir.IRBuilder, signature: Any, *vectors: ir.Value) -> ir.Value:
    """A vector of each one's `total`, for less than they cost one by one. Their length is a power of two."""
    return sum_rows(builder, join(builder, list(vectors)), len(vectors))


@primitive(_first_vector)
def sqrt(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    kind, name = ir.FunctionType(x.type, [x.type]), f"llvm.sqrt.v{x.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])


ROUNDER = 1.5 * 2**23
"""Added to a float32, this leaves the nearest integer in the low bits."""


@primitive(lambda integers: VectorType(types.float32, integers.count))
def to_floats(context: Any, builder: ir.IRBuilder, signature: Any, integers: ir.Value) -> ir.Value:
    return builder.sitofp(integers, context.get_value_type(signature.return_type))


@primitive(lambda x: VectorType(types.int16, x.count))
def low_bits(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    bits = builder.bitcast(x, ir.VectorType(ir.IntType(32), x.type.count))
    return builder.trunc(bits, context.get_value_type(signature.return_type))
