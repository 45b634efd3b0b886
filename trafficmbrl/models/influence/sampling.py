"""Kernels that sample from a predictor. They reimplement its recurrent step at a tenth of the cost.

Series are stored in blocks, and each loop over a block's elements compiles to vector instructions.
"""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, ZERO, define_record, f32, kernel
from trafficmbrl.backend.rng import advance_rng_state, to_unit_interval

HIDDEN_SIZE, THRESHOLD_COUNT, MAX_OUTPUT_COUNT = 4, 4, 4
BLOCK_SIZE = 64  # series
_INPUT_SIZE = HIDDEN_SIZE + THRESHOLD_COUNT + 1
_ROW_COUNT = 2 * HIDDEN_SIZE + MAX_OUTPUT_COUNT  # update gates, candidate states and outputs
_MAX_LOGIT = f32(40)

BLOCK = define_record(
    # The hidden state, the thresholds that the last count reached, and the covariate.
    inputs=("f4", (_INPUT_SIZE, BLOCK_SIZE)),
    biases=("f4", (_ROW_COUNT, BLOCK_SIZE)),
    activations=("f4", (_ROW_COUNT, BLOCK_SIZE)),  # scratch
    rng_states=("u4", BLOCK_SIZE),
    count_indices=("u4", BLOCK_SIZE),  # each element's index in `counts` and `covariates`
    element_count="i4",  # the rest is padding
)


@kernel
def sample_block(
    index: int,
    blocks: np.ndarray,
    weights: np.ndarray,
    max_count: int,
    covariates: Any,
    counts: np.ndarray,
) -> None:
    """Sample the next count of every series in block `index`, on a CPU."""
    _sample_range(blocks[index], 0, BLOCK_SIZE, weights, max_count, covariates, counts)


@kernel
def sample_element(
    index: int,
    blocks: np.ndarray,
    weights: np.ndarray,
    max_count: int,
    covariates: Any,
    counts: np.ndarray,
) -> None:
    """Sample the next count of one series, on a GPU, where threads replace vector instructions."""
    element = index % BLOCK_SIZE
    _sample_range(
        blocks[index // BLOCK_SIZE], element, element + 1, weights, max_count, covariates, counts
    )


@kernel
def load_biases(
    index: int,
    blocks: np.ndarray,
    biases: np.ndarray,
    series_indices: np.ndarray,
    logit_offsets: np.ndarray,
) -> None:
    """Copy the biases of its series to element `index`, adding the offset to the output rows."""
    for row in range(len(biases)):
        offset = ZERO if row < 2 * HIDDEN_SIZE else logit_offsets[index]
        blocks[index // BLOCK_SIZE].biases[row, index % BLOCK_SIZE] = (
            biases[row, series_indices[index]] + offset
        )


@kernel
def _sample_range(
    block: Any,
    start: int,
    end: int,
    weights: np.ndarray,
    max_count: int,
    covariates: np.ndarray | None,
    counts: np.ndarray,
) -> None:
    """Replace the last step's `counts` by the next. `weights` has a row for each activation."""
    _encode_inputs(block, start, end, covariates, counts)
    for row in range(2 * HIDDEN_SIZE):
        _activate_row(block, start, end, weights, row)
    for unit in range(HIDDEN_SIZE):
        for element in range(start, end):
            update_gate = block.activations[unit, element]
            candidate = block.activations[HIDDEN_SIZE + unit, element]
            block.inputs[unit, element] += update_gate * (candidate - block.inputs[unit, element])
    for row in range(2 * HIDDEN_SIZE, len(weights)):
        _activate_row(block, start, end, weights, row)
    for element in range(start, end):
        block.rng_states[element] = advance_rng_state(block.rng_states[element])
    for element in range(start, min(end, block.element_count)):
        uniform = to_unit_interval(block.rng_states[element])
        tail_prob, count = block.activations[2 * HIDDEN_SIZE, element], 0
        while uniform < tail_prob and count < max_count:
            count += 1
            tail_prob *= block.activations[min(2 * HIDDEN_SIZE + count, len(weights) - 1), element]
        counts[block.count_indices[element]] = count


@kernel
def _encode_inputs(
    block: Any, start: int, end: int, covariates: np.ndarray | None, counts: np.ndarray
) -> None:
    for element in range(start, min(end, block.element_count)):
        block.activations[0, element] = counts[block.count_indices[element]]
        if covariates is not None:
            covariate = f32(covariates[block.count_indices[element]])
            block.inputs[_INPUT_SIZE - 1, element] = HALF * covariate
    for threshold in range(THRESHOLD_COUNT):
        for element in range(start, end):
            is_reached = block.activations[0, element] >= f32(threshold)
            block.inputs[HIDDEN_SIZE + threshold, element] = ONE if is_reached else ZERO


@kernel
def _activate_row(block: Any, start: int, end: int, weights: np.ndarray, row: int) -> None:
    for element in range(start, end):
        total = block.biases[row, element]
        for column in range(_INPUT_SIZE):
            total += weights[row, column] * block.inputs[column, element]
        block.activations[row, element] = sigmoid(total)


@kernel
def sigmoid(logit: float) -> float:
    """Return the logistic function to within 1e-5. Numba's exponential does not vectorise."""
    x = min(max(logit, -_MAX_LOGIT), _MAX_LOGIT) * f32(-1 / 64)
    power = ONE + x * (ONE + x * (HALF + x * (f32(1 / 6) + x * f32(1 / 24))))
    for _ in range(6):
        power *= power
    return ONE / (ONE + power)
