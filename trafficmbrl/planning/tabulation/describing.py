"""Computes the error measures, the loss bound and the diagram of a signal's abstract MDP."""

import numpy as np

from trafficmbrl.abstraction.finite import Similarity, dependent_error
from trafficmbrl.planning.tabulation.solving import MIN_KNOWN_SAMPLE_COUNT, Abstraction
from trafficmbrl.policies.tabular import UNKNOWN
from trafficmbrl.report.abstraction_page import MdpDiagram, SignalAbstraction
from trafficmbrl.signals.region import Region

_FAILURE_PROBABILITY = 0.05  # of the bound on the transition error
_MAX_SUCCESSOR_COUNT = 3  # drawn for each state


def measure_abstraction(
    region: Region, abstraction: Abstraction, values: np.ndarray
) -> SignalAbstraction:
    """Return the abstraction's statistics. `values` is [C, P], from `compute_action_values`.

    The reward and transition gaps are the largest differences between a cluster's two halves.
    """
    tally, visits, is_known = abstraction.tally, abstraction.visits, values > UNKNOWN
    high_mdp, low_mdp = (half.mdp(MIN_KNOWN_SAMPLE_COUNT, 0) for half in abstraction.halves)
    is_known_in_both = (
        np.minimum(*(half.samples for half in abstraction.halves)) >= MIN_KNOWN_SAMPLE_COUNT
    )
    transition_gaps = abs(high_mdp.discounted_transitions - low_mdp.discounted_transitions)
    similarity = Similarity(
        reward_gap=float(abs(high_mdp.rewards - low_mdp.rewards)[is_known_in_both].max(initial=0)),
        transition_gap=float(transition_gaps[is_known_in_both].max(initial=0)),
        cells=len(values),
        max_reward=float(abs(tally.mdp(MIN_KNOWN_SAMPLE_COUNT, 0).rewards).max()),
        discount=tally.discount,
    )
    is_measured = is_known_in_both.any()
    median_count = int(np.median(tally.samples[is_known])) if is_known.any() else 1
    return SignalAbstraction(
        signal=region.signal,
        states=len(values),
        known_share=float(visits[is_known.any(axis=1)].sum() / visits.sum()),
        reward_gap=similarity.reward_gap if is_measured else None,
        transition_gap=similarity.transition_gap if is_measured else None,
        loss_bound=similarity.loss_bound() if is_measured else None,
        is_vacuous=similarity.is_vacuous(),
        value_range=float(np.ptp(_compute_state_values(abstraction, values))),
        samples=median_count,
        transition_error=dependent_error(len(values), median_count, _FAILURE_PROBABILITY),
    )


def build_drawing(region: Region, abstraction: Abstraction, values: np.ndarray) -> MdpDiagram:
    """Return each state's greedy action, value, mean traffic and most likely successors."""
    actions = np.where((values > UNKNOWN).any(axis=1), values.argmax(axis=1), -1)
    counts = abstraction.tally.counts[np.arange(len(values)), values.argmax(axis=1)]
    probabilities = counts / counts.sum(axis=1, keepdims=True).clip(1)
    return MdpDiagram(
        signal=region.signal,
        phases=[phase.state for phase in region.phases],
        phase=abstraction.clusters.phases.tolist(),
        action=actions.tolist(),
        value=_compute_state_values(abstraction, values).round(1).tolist(),
        share=(abstraction.visits / abstraction.visits.sum()).round(5).tolist(),
        traffic=abstraction.compute_mean_traffic().round(1).tolist(),
        onward=[
            [
                (int(i), round(float(row[i]), 2))
                for i in np.argsort(-row)[:_MAX_SUCCESSOR_COUNT]
                if row[i]
            ]
            for row in probabilities
        ],
    )


def _compute_state_values(abstraction: Abstraction, values: np.ndarray) -> np.ndarray:
    """Return each state's best action value [C], or the readout's estimate if none is known."""
    best = values.max(axis=1)
    return np.where(best > UNKNOWN, best, -abstraction.clusters.predict_costs_s())
