"""Implements `Device` for a CUDA GPU, or for Numba's CUDA simulator."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from trafficmbrl.backend.device import IS_SIMULATED, Device
from trafficmbrl.backend.jit import enable_disk_cache

cuda: Any = import_module("numba.cuda")  # the simulator looks for it among the globals
warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")  # a reset's grid is small
_THREADS_PER_BLOCK = 64  # small, since each thread needs many registers
_ALIGNMENT_BYTES = 128


class Gpu(Device):
    """The first GPU visible to this process. Kernels and torch both use its default stream."""

    is_gpu = True
    torch = torch.device("cpu" if IS_SIMULATED else "cuda")

    def to_device[Tree](self, arrays: Tree) -> Tree:
        def attach_buffer(array: np.ndarray) -> np.ndarray:
            buffer = _DeviceBuffer(
                np.require(array, requirements=["C", "W"]).reshape(-1), self.torch
            )
            return np.ndarray(array.shape, array.dtype, np.asarray(buffer))

        return _map_arrays(arrays, attach_buffer)

    def as_tensor(self, array: np.ndarray) -> Tensor:
        buffer, item_size = _get_buffer(array), array.itemsize
        memory = buffer.device_bytes.view(getattr(torch, array.dtype.name))
        strides = [stride // item_size for stride in array.strides]
        return memory.as_strided(array.shape, strides, buffer.get_offset(array) // item_size)

    def run_kernel(self, body: Callable[..., None], count: int, *arguments: Any) -> None:
        if IS_SIMULATED:
            arguments = _map_arrays(arguments, _to_simulator_array)
        if count:
            block_count = -(-count // _THREADS_PER_BLOCK)
            build_cuda_kernel(body)[block_count, min(count, _THREADS_PER_BLOCK)](count, arguments)

    @contextmanager
    def on_host(self, *arrays: Any) -> Iterator[None]:
        buffers: set[_DeviceBuffer] = set()
        _map_arrays(arrays, lambda array: buffers.add(_get_buffer(array)))
        for buffer in buffers:
            buffer.download()
        yield
        for buffer in buffers:
            buffer.upload()

    def get_active_indices(self, is_active: Tensor) -> Tensor:
        """Return all indices, since selecting some would make the host wait for their count."""
        return torch.arange(len(is_active), device=self.torch)

    def get_memory_bytes(self) -> float:
        return float("inf") if IS_SIMULATED else torch.cuda.mem_get_info()[1]


@cache
def build_cuda_kernel(body: Callable[..., None]) -> Any:
    """Return a CUDA kernel in which each thread below `count` calls `body(index, *arguments)`."""

    def run_thread(count: int, arguments: tuple) -> None:
        index = cuda.grid(1)
        if index < count:
            body(index, *arguments)

    run_thread.__qualname__ = f"{body.__name__}_cuda"
    if IS_SIMULATED:
        return cuda.jit(run_thread)
    return enable_disk_cache(cuda.jit(run_thread, extensions=[_KernelArgumentAdapter]))


class _DeviceBuffer:
    """The host bytes of an array, and their copy on the GPU, which has the same alignment."""

    def __init__(self, flat: np.ndarray, device: torch.device) -> None:
        self._host_bytes = torch.from_numpy(flat.view(np.uint8))
        self.__array_interface__ = flat.view(np.uint8).__array_interface__
        padding = flat.ctypes.data % _ALIGNMENT_BYTES
        size = (flat.nbytes // _ALIGNMENT_BYTES + 2) * _ALIGNMENT_BYTES
        self.device_bytes = torch.empty(size, dtype=torch.uint8, device=device)
        self._data = self.device_bytes[padding:][: flat.nbytes]
        self._origin = flat.ctypes.data - padding
        self.upload()

    def get_offset(self, view: np.ndarray) -> int:
        """Return the byte offset in `device_bytes` of a view of the host array."""
        return view.__array_interface__["data"][0] - self._origin

    def upload(self) -> None:
        self._data.copy_(self._host_bytes)

    def download(self) -> None:
        self._host_bytes.copy_(self._data)


class _KernelArgumentAdapter:
    """Passes device buffers and None. Numba would copy arrays at each launch, and reject None."""

    @staticmethod
    def prepare_args(numba_type: Any, value: Any, **_: Any) -> tuple[Any, Any]:
        if isinstance(value, np.ndarray):  # pass it as the words of Numba's array struct
            buffer = _get_buffer(value)
            address = buffer.device_bytes.data_ptr() + buffer.get_offset(value)
            words = 0, 0, value.size, value.itemsize, address, *value.shape, *value.strides
            return _get_word_tuple_type(len(words)), words
        return (numba.types.intp, 0) if value is None else (numba_type, value)


@cache
def _get_word_tuple_type(count: int) -> Any:
    return numba.types.UniTuple(numba.types.CPointer(numba.types.void), count)


def _get_buffer(array: np.ndarray) -> _DeviceBuffer:
    memory: Any = array
    while not isinstance(memory, _DeviceBuffer):
        if (memory := getattr(memory, "base", None)) is None:
            raise TypeError(f"Array {array.dtype}{array.shape} did not come from to_device.")
    return memory


def _to_simulator_array(array: np.ndarray) -> np.ndarray:
    """Return a recarray over the device buffer, since the simulator runs kernels as Python."""
    buffer = _get_buffer(array)
    return np.ndarray(
        array.shape,
        array.dtype,
        buffer=buffer.device_bytes.numpy(),
        offset=buffer.get_offset(array),
        strides=array.strides,
    ).view(np.recarray)


def _map_arrays(tree: Any, function: Callable[[np.ndarray], Any]) -> Any:
    """Apply `function` to each array in nested tuples, and keep the structure."""
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(_map_arrays(item, function) for item in tree)
    return function(tree) if isinstance(tree, np.ndarray) else tree
