"""Selects the device on which the local models step and learn: the CPU, or a CUDA GPU.

Their state is held in NumPy arrays on both. On a GPU each array has a device buffer, which kernels
and tensors use. The host array is then stale, except within `on_host`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
import torch
from torch import Generator, Tensor

from trafficmbrl.backend.jit import build_cpu_loop
from trafficmbrl.errors import InputError, TrainingError
from trafficmbrl.settings import is_gpu_requested

IS_SIMULATED = bool(numba.config.ENABLE_CUDASIM)  # type: ignore[attr-defined]
_OUT_OF_MEMORY = re.compile(
    "CUDA_ERROR_OUT_OF_MEMORY|CUDA error: out of memory|STATUS_ALLOC_FAILED"
)


class Device:
    """The CPU, and the interface that `Gpu` overrides."""

    is_gpu = False
    torch = torch.device("cpu")

    def to_device[Tree](self, arrays: Tree) -> Tree:
        """Return an array, or nested tuples of arrays, in a form usable by kernels and tensors."""
        return arrays

    def as_tensor(self, array: np.ndarray) -> Tensor:
        """Return a tensor that shares memory with an array from `to_device`, or a view of one."""
        return torch.from_numpy(array)

    def run_kernel(self, body: Callable[..., None], count: int, *arguments: Any) -> None:
        """Call `body(index, *arguments)` for each index below `count`."""
        build_cpu_loop(body)(count, arguments)

    def on_host(self, *arrays: Any) -> AbstractContextManager:
        """Return a context in which NumPy, and nothing else, may read and write these arrays."""
        return nullcontext()

    def get_active_indices(self, is_active: Tensor) -> Tensor:
        """Return a superset of the indices at which `is_active` [N] is true."""
        return is_active.nonzero()[:, 0]

    def create_generator(self, rng: np.random.Generator) -> Generator:
        """Return a torch generator on this device, seeded from `rng`."""
        return Generator(self.torch).manual_seed(int(rng.integers(2**62)))

    def get_memory_bytes(self) -> float:
        return float("inf")


CPU = Device()


def get_device(name: str) -> Device:
    """Return the device called `name`. Raise InputError if it needs a GPU and none is usable."""
    if not is_gpu_requested(name):
        return CPU
    get_gpu_count()
    from trafficmbrl.backend.cuda import Gpu  # requires the cuda extra

    return Gpu()


def get_gpu_count() -> int:
    """Return the number of usable GPUs. If it is 0, raise an InputError that gives the cause."""
    if not find_spec("numba_cuda"):
        raise InputError(
            'A GPU needs the cuda extra. Run: pip install "numba-cuda[cu13]" "numpy<2.5"'
        )
    if IS_SIMULATED:
        return 1
    if not torch.backends.cuda.is_built():
        raise InputError(f"torch {torch.__version__} is built without CUDA. Install a CUDA build.")
    if not torch.cuda.device_count():
        raise InputError("No CUDA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if not torch.cuda.is_available():
        raise InputError(f"The NVIDIA driver can't run CUDA {torch.version.cuda}. Update it.")
    return torch.cuda.device_count()


def sample_gumbel_noise(log_probs: Tensor, rng: Generator) -> Tensor:
    """Return Gumbel noise shaped like `log_probs`. The argmax of their sum is a sample."""
    uniform = torch.empty_like(log_probs).uniform_(1e-10, 1 - 1e-7, generator=rng)
    return uniform.log_().neg_().log_().neg_()


@contextmanager
def translate_out_of_memory(setting: str) -> Iterator[None]:
    """Convert a GPU out-of-memory error into a TrainingError that names the `setting` to lower."""
    try:
        yield
    except Exception as error:
        if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise TrainingError(f"The GPU has run out of memory. Lower {setting}.") from None
        raise
