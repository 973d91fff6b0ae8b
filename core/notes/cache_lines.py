"""A model's tables outgrow the processor's nearest caches, so most of scoring is waiting for memory."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

AHEAD = 32
"""How many rows before its use to `prefetch` one."""
_LINE_BYTES = 64
_FOR_READING, _KEEP_NEAREST, _DATA_CACHE = 0, 3, 1


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that a row of 64 bytes takes one line and not two."""
    room = np.empty(array.nbytes + _LINE_BYTES, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _LINE_BYTES)
    copy[:] = array
    return copy


def _prefetch(typing_context: Any, table: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(table)(context, builder, arguments[0])
        cell = cgutils.get_item_pointer(context, builder, table, array, [arguments[1], cgutils.intp_t(0)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hints = map(cgutils.int32_t, (_FOR_READING, _KEEP_NEAREST, _DATA_CACHE))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t), *hints])

    return types.void(table, types.intp), generate


prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_prefetch))
"""In a kernel: start to load `table[row, 0]`, and do not wait. A row outside the table is harmless."""
