"""Apply a solved abstract MDP per signal: find a junction's cluster, and its action values.

A latent state is what the policy's network computes for a junction: the predicted delay, and its
ranking of the phases. States that agree on both have nearly the same action values, which is the
kind of abstraction in which planning stays optimal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from trafficmbrl.errors import InputError
from trafficmbrl.policies.phase_scorer import MOVEMENT_WIDTH
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays, compute_digest

UNKNOWN = -1e9
_PREFIX = "table/"

_RANK_TEMPERATURE = 2  # the logit gap at which a phase's rank falls to 1/e
_MAX_LOGIT_GAP = 10  # excludes actions with the deadlock penalty, which no local model shows
ROOT_WEIGHT = 0.25
_PHASE_MISMATCH_DISTANCE = 1e6


class Table(NamedTuple):
    """The tables of N signals, padded to C clusters and P phases. Fields are stored by name."""

    keys: np.ndarray  # [N, 12] see `compute_region_key`
    has_phase: np.ndarray  # [N, P]
    readouts: np.ndarray  # [N, MOVEMENT_WIDTH + P] from embedding and phase to predicted delay
    phases: np.ndarray  # [N, C, P] each cluster's current phase, one-hot
    centres: np.ndarray  # [N, C, 1 + P]
    reaches: np.ndarray  # [N, C] the squared radius within which a cluster was sampled
    values: np.ndarray  # [N, C, P] of going to each phase, or UNKNOWN

    @classmethod
    def split_weights(cls, weights: Arrays) -> tuple[Self | None, Arrays]:
        """Return the table in a controller's `weights` or None, and the remaining weights."""
        policy_weights = {
            name: array for name, array in weights.items() if not name.startswith(_PREFIX)
        }
        if len(policy_weights) == len(weights):
            return None, policy_weights
        table = cls._make(weights.get(_PREFIX + name, np.zeros((0, 0, 0))) for name in cls._fields)
        if table.values.ndim != 3 or [array.shape for array in table] != _get_table_shapes(
            *table.values.shape
        ):
            raise InputError("its table has missing or misshapen arrays")
        return table, policy_weights

    @classmethod
    def stack(cls, tables: Sequence[Self], phase_count: int | None = None) -> Self:
        """Stack and pad `tables`, each with one signal, or none for a signal without a table."""
        cluster_count, max_phase_count = np.max(
            [table.values.shape[1:] for table in tables], axis=0
        )
        stacked = cls._make(
            np.zeros(shape, "f4")
            for shape in _get_table_shapes(
                len(tables), cluster_count, phase_count or max_phase_count
            )
        )
        stacked.values[:] = UNKNOWN
        for index, table in enumerate(tables):
            for target, source in zip(stacked, table, strict=True):
                common = (*map(slice, np.minimum(source.shape, target.shape)[1:]),)
                target[index : index + len(source), *common] = source[:, *common]
        return stacked

    def to_weights(self) -> Arrays:
        return {_PREFIX + name: array for name, array in self._asdict().items()}

    def select_regions(self, regions: Sequence[Region]) -> Self:
        """Return the table with one row per region. An unmatched region gets UNKNOWN values."""
        rows = (
            np.flatnonzero((self.keys == compute_region_key(region)).all(axis=1))[:1]
            for region in regions
        )
        tables = [type(self)(*(array[row] for array in self)) for row in rows]
        return self.stack(tables, max(len(region.phases) for region in regions))

    def apply_to_logits(
        self, logits: Any, embedding: Any, current: Any, is_legal: Any, xp: Any = np
    ) -> tuple[Any, Any]:
        """Return `logits` [N, P] with the table's values in each row that hits, and the hits [N].

        A hit lies within its cluster's radius, the cluster has a value for the policy's greedy
        action, and the table's best action is admissible.
        """
        latent = compute_latent_states(
            self.readouts, logits, embedding, current, self.has_phase > 0, xp
        )
        distances = ((self.centres - latent[:, None]) ** 2).sum(2)
        distances = distances + _PHASE_MISMATCH_DISTANCE * (
            1 - (self.phases * current[:, None]).sum(2)
        )
        nearest = xp.arange(len(logits)), distances.argmin(1)
        values, logits = (
            xp.where(is_legal, array, UNKNOWN) for array in (self.values[nearest], logits)
        )
        is_table_hit = (distances[nearest] <= self.reaches[nearest]) & (
            values[nearest[0], logits.argmax(1)] > UNKNOWN
        )
        is_table_hit = (
            is_table_hit & get_admissible_actions(logits, xp)[nearest[0], values.argmax(1)]
        )
        return xp.where(is_table_hit[:, None], values, logits), is_table_hit


def get_admissible_actions(legal_logits: Any, xp: Any = np) -> Any:
    """Return [N, P]: whether each action's logit is within _MAX_LOGIT_GAP of the best."""
    return legal_logits > xp.amax(legal_logits, axis=1, keepdims=True) - _MAX_LOGIT_GAP


def compute_latent_states(
    readouts: Any, logits: Any, embedding: Any, current: Any, has_phase: Any = True, xp: Any = np
) -> Any:
    """Return [N, 1 + P]: the scaled square root of the predicted delay, and each phase's rank."""
    cost_s = (xp.concatenate([embedding, current], axis=1) * readouts).sum(1)
    logits = xp.where(has_phase, logits, UNKNOWN)
    ranks = xp.exp((logits - xp.amax(logits, axis=1, keepdims=True)) / _RANK_TEMPERATURE)
    return xp.concatenate([ROOT_WEIGHT * xp.sqrt(cost_s.clip(0))[:, None], ranks], axis=1)


def compute_region_key(region: Region) -> np.ndarray:
    """Return [12] bytes that identify a signal by its ID, phases, movements and lanes."""
    movements = [(movement.from_lane, movement.exit) for movement in region.movements]
    lanes = [(lane.id, round(lane.start_m)) for lane in region.lanes]
    digest = compute_digest(
        region.signal, [phase.state for phase in region.phases], movements, lanes
    )
    return np.array(list(bytes.fromhex(digest)), np.float32)


def _get_table_shapes(
    signal_count: int, cluster_count: int, phase_count: int
) -> list[tuple[int, ...]]:
    row_shapes = (
        (12,),
        (phase_count,),
        (MOVEMENT_WIDTH + phase_count,),
        (cluster_count, phase_count),
        (cluster_count, 1 + phase_count),
        (cluster_count,),
    )
    return [(signal_count, *shape) for shape in (*row_shapes, (cluster_count, phase_count))]
