"""Define one policy for junctions of any shape, which scores a phase from its movements.

The arithmetic runs on NumPy arrays in a controller, and on torch tensors in training and export.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trafficmbrl.policies.layout import POOLING_SCALE, Layout
from trafficmbrl.signals.features import (
    ARRIVING,
    EXIT_BLOCKED,
    FEATURES,
    GREEN,
    IN_JUNCTION,
    NEAREST,
    QUEUED,
)
from trafficmbrl.storage import Arrays, load_arrays

MOVEMENT_WIDTH, PHASE_WIDTH, HEAD_WIDTH = 32, 48, 32
SHAPES = {
    "movement": (len(FEATURES), MOVEMENT_WIDTH),
    "served": (2 * MOVEMENT_WIDTH, PHASE_WIDTH),
    "junction": (MOVEMENT_WIDTH, PHASE_WIDTH),
    "current": (PHASE_WIDTH,),
    "head": (PHASE_WIDTH, HEAD_WIDTH),
    "head_bias": (HEAD_WIDTH,),
    "score": (HEAD_WIDTH,),
}
PRETRAINED_FILE = Path(__file__).with_name("pretrained.safetensors")
PRETRAINED_CRITIC_FILE = PRETRAINED_FILE.with_name("pretrained-critic.safetensors")
# The bound on the magnitude of the learned correction to a logit.
_MAX_LEARNED_LOGIT = 10

# The heuristic scores a phase by the vehicles that its green would soon move.
HEURISTIC_WEIGHTS = np.zeros((4, len(FEATURES)), np.float32)
# On red.
HEURISTIC_WEIGHTS[0, QUEUED:NEAREST] = 1, 1, 0.7, 0.4, 1, 1, 1, 0.9, 0.6, 0.3, 0.1, 0
# On green, which is costly to cut.
HEURISTIC_WEIGHTS[1, ARRIVING:NEAREST] = 2, 5, 5, 2.9, 1.4, 0.6, 0.1, 0
# A queue on green counts only while it moves (row 3), since another turn may block it.
HEURISTIC_WEIGHTS[2, QUEUED:ARRIVING] = 2.5, 2.5, 1, 0.4
HEURISTIC_WEIGHTS[3, ARRIVING : ARRIVING + 4] = 2, 2, 2, 1
_PERMITTED_WEIGHT = 0.7
_BLOCKED_DISCOUNT = 0.9
KEEP_BONUS = 0.5
# A turn that waits for a gap, on a short link that is filling, is half of a deadlock. No local
# model shows the other half, so learning is not allowed to outweigh this.
_DEADLOCK_PENALTY = 4 * _MAX_LEARNED_LOGIT
_DEADLOCK_THRESHOLD = 0.7


def load_pretrained_weights() -> Arrays:
    """Return the pretrained policy's weights together with its critic's."""
    policy, _ = load_arrays(PRETRAINED_FILE, "controller")
    critic, _ = load_arrays(PRETRAINED_CRITIC_FILE, "critic")
    return policy | critic


def initialize_weights(rng: np.random.Generator, shapes: Mapping[str, Any] = SHAPES) -> Arrays:
    """Return He-initialised matrices and zero vectors, so that a new policy is the heuristic."""
    return {
        name: (rng.normal(size=shape) * (len(shape) > 1) * (2 / shape[0]) ** 0.5).astype("f4")
        for name, shape in shapes.items()
    }


def compute_heuristic_logits(
    features: Any,
    layout: Layout,
    current: Any,
    keep_bonus: float = KEEP_BONUS,
    xp: Any = np,
    heuristic_weights: Any = HEURISTIC_WEIGHTS,
) -> Any:
    """Return the logits [B, P] for `features` [B, M, F] and the one-hot `current` phase [B, P].

    `xp` is the array module: NumPy or torch.
    """
    terms = xp.asarray(heuristic_weights) @ features.reshape(-1, len(FEATURES)).T
    on_red, arriving, queued, moving = terms.reshape(4, len(features), -1)
    demand = xp.where(features[..., GREEN] > 0, arriving + queued * moving.clip(max=1), on_red)
    demand = demand * (1 - _BLOCKED_DISCOUNT * features[..., EXIT_BLOCKED])
    served = xp.einsum("bpm,bm->bp", layout.phase_movement_matrix[:, :-1], demand) / POOLING_SCALE
    mixed = _PERMITTED_WEIGHT * served[:, 0::2] + (1 - _PERMITTED_WEIGHT) * served[:, 1::2]
    scores = mixed + keep_bonus * current
    # Large gaps are compressed, so that learning can still explore and prefer another phase.
    logits = -2 * xp.log1p(xp.amax(scores, axis=1, keepdims=True) - scores)
    if not layout.blocking_turns.shape[2]:
        return logits
    occupancy = layout.link_occupancy_weights @ (
        features[..., QUEUED, None] + features[..., QUEUED + 1, None]
    )
    is_blocked = (features[..., IN_JUNCTION] > _DEADLOCK_THRESHOLD) & (
        occupancy[..., 0] > _DEADLOCK_THRESHOLD
    )
    return logits - _DEADLOCK_PENALTY * (layout.blocking_turns * is_blocked[:, None]).sum(2).clip(
        max=1
    )


def compute_learned_logits(
    weights: Mapping[str, Any],
    features: Any,
    phase_movement_matrix: Any,
    current: Any,
    relu: Callable,
) -> tuple[Any, Any]:
    """Return the correction [B, P] to the heuristic's logits, and the embedding [B, width]."""
    batch_size, phase_count = current.shape
    pooled = phase_movement_matrix @ relu(features @ weights["movement"])
    served, embedding = pooled[:, :-1].reshape(batch_size, phase_count, -1), pooled[:, -1]
    hidden = served @ weights["served"]
    hidden += (embedding @ weights["junction"])[:, None]
    hidden += current[:, :, None] @ weights["current"][None]
    head = relu(hidden) @ weights["head"]
    head += weights["head_bias"]
    logits = relu(head) @ weights["score"]
    return logits / (1 + abs(logits) / _MAX_LEARNED_LOGIT), embedding


def compute_policy_outputs(
    weights: Mapping[str, Any], features: Any, layout: Layout, current: Any, xp: Any = np
) -> tuple[Any, Any]:
    """Return the logits [B, P] and the junction embedding [B, MOVEMENT_WIDTH]."""
    learned, embedding = compute_learned_logits(
        weights, features, layout.phase_movement_matrix, current, lambda x: x.clip(0)
    )
    logits = learned + compute_heuristic_logits(features, layout, current, xp=xp)
    if xp is np and not np.isfinite(logits).all():
        raise FloatingPointError("the policy gave a score that is not finite")
    return logits, embedding


def one_hot(phase: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `phase` [B] as one-hot rows [B, P], as wide as `mask`."""
    return np.eye(mask.shape[1], dtype="f4")[phase]


def compute_greedy_actions(
    weights: Arrays, features: np.ndarray, layout: Layout, phase: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return the legal phase [B] with the highest logit."""
    logits, _ = compute_policy_outputs(weights, features, layout, one_hot(phase, mask))
    return np.where(mask, logits, -np.inf).argmax(axis=1)
