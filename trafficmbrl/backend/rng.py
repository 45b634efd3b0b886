"""Generates random numbers in kernels. Each environment has its own independent state."""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import f32, kernel


@kernel
def sample_uniform(record: Any) -> float:
    """Advance `record.rng_state`, and return a float32 sample from [0, 1)."""
    record.rng_state = advance_rng_state(record.rng_state)
    return to_unit_interval(record.rng_state)


@kernel
def advance_rng_state(state: Any) -> Any:
    """Return the next uint32 state of a linear congruential generator."""
    return np.uint32(np.uint64(state) * np.uint64(1664525) + np.uint64(1013904223))


@kernel
def to_unit_interval(state: Any) -> float:
    """Map the top 24 bits of a uint32 state to a float32 in [0, 1)."""
    return f32(np.int32(state >> np.uint32(8))) * f32(2**-24)
