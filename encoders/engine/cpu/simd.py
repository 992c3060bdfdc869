"""The processor's vector features, and the LLVM IR that the vector intrinsics share.

The IR is portable: LLVM splits a vector of any width into the registers of the target.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils

CPU_FEATURES = config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)


class VectorBuilder:
    """Emits vector operations on an intrinsic's arguments, which it addresses by position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, width: int) -> None:
        self._context, self._builder, self.width = context, builder, width
        self._types, self._values = signature.args, values
        self.float_vector = ir.VectorType(FLOAT, width)

    def get_pointer(self, argument: int, indices: list[Any], value_type: Any) -> Any:
        """Return the address of an array's element, as a pointer to `value_type`."""
        context, builder, array_type = self._context, self._builder, self._types[argument]
        array = context.make_array(array_type)(context, builder, self._values[argument])
        pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
        return builder.bitcast(pointer, value_type.as_pointer())

    def load(self, argument: int, indices: list[Any], value_type: Any = None) -> Any:
        """Load a `value_type`, by default a float vector, that starts at an array's element."""
        pointer = self.get_pointer(argument, indices, value_type or self.float_vector)
        return self._builder.load(pointer, align=4)

    def store(self, argument: int, indices: list[Any], value: Any) -> None:
        """Store `value`, starting at an array's element."""
        self._builder.store(value, self.get_pointer(argument, indices, value.type), align=4)

    def shuffle(self, left: Any, right: Any, lanes: list[int]) -> Any:
        """Select `lanes` from the concatenation of two vectors."""
        return self._builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(lanes))

    def broadcast(self, scalar: Any) -> Any:
        """Return a vector with `scalar` in every lane."""
        zeros = ir.VectorType(scalar.type, self.width)(None)
        return self.shuffle(
            self._builder.insert_element(zeros, scalar, INT32(0)), zeros, [0] * self.width
        )

    def add_product(self, total: Any, scalar: Any, vector: Any) -> None:
        """Add ``scalar * vector`` to the float vector that `total` points to."""
        builder = self._builder
        multiply_add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(self.float_vector, [self.float_vector] * 3),
            f"llvm.fmuladd.v{self.width}f32",
        )
        operands = [self.broadcast(scalar), vector, builder.load(total)]
        builder.store(builder.call(multiply_add, operands), total)

    def allocate_sum(self, argument: int, indices: list[Any], accumulate: Any) -> Any:
        """Allocate a float vector: an array's values if `accumulate` is true, else zeros."""
        total = cgutils.alloca_once_value(self._builder, self.float_vector(None))
        with self._builder.if_then(accumulate):
            self._builder.store(self.load(argument, indices), total)
        return total
