"""Provides a prefetch hint for CPU kernels, which is a no-op on other targets."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from trafficmbrl.backend.jit import kernel

CACHE_LINE_BYTES = 64


@kernel
def prefetch(array: Any, first_byte: int, end_byte: int) -> None:
    """Prefetch bytes `first_byte` to `end_byte` of `array`. They may be out of its bounds."""


@overload(prefetch, target="cpu", jit_options={"forceinline": True})
def _overload_for_cpu(array, first_byte, end_byte):  # type: ignore[no-untyped-def]
    def prefetch_lines(array, first_byte, end_byte):  # type: ignore[no-untyped-def]
        while first_byte < end_byte:
            _prefetch_line(array, first_byte)
            first_byte += CACHE_LINE_BYTES
        _prefetch_line(array, end_byte - 1)

    return prefetch_lines


@intrinsic
def _prefetch_line(_: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The flags select a read, the highest temporal locality, and the data cache.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), generate_code
