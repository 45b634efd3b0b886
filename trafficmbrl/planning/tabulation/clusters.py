"""Clusters a signal's latent states, separately for each phase."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from trafficmbrl.planning.tabulation.sampling import Decisions, Options
from trafficmbrl.policies.tabular import ROOT_WEIGHT, compute_latent_states

_MAX_SAMPLE_COUNT = 20_000  # latent states of one phase that k-means is run on
_MIN_CLUSTER_SIZE = 40
_RIDGE = 1e-3
_TD_LAMBDA = 0.9


@dataclass(frozen=True)
class Clusters:
    """The C abstract states of a signal with P phases."""

    readout: np.ndarray  # [width + P] linear weights that predict the discounted future cost
    phases: np.ndarray  # [C]
    centres: np.ndarray  # [C, 1 + P]

    @classmethod
    def fit(
        cls, options: Options, discount: float, max_count: int, rng: np.random.Generator
    ) -> Self:
        """Fit at most `max_count` clusters with k-means.

        Each phase that occurs gets one. The rest are allocated in proportion to the square root of
        each phase's frequency.
        """
        readout, decisions = _fit_readout(options, discount), options.decisions
        latent, visits = _embed_decisions(readout, decisions), decisions.phase_one_hot.sum(axis=0)
        extra_counts = (max_count - len(visits)) * np.sqrt(visits) / np.sqrt(visits).sum()
        centres, phases = [], []
        for phase in np.flatnonzero(visits):
            samples = rng.permutation(latent[decisions.phase_one_hot[:, phase] > 0])[
                :_MAX_SAMPLE_COUNT
            ]
            distinct = np.unique(samples, axis=0)
            cluster_count = min(
                1 + int(min(extra_counts[phase], len(samples) // _MIN_CLUSTER_SIZE)), len(distinct)
            )
            with warnings.catch_warnings(action="ignore"):  # empty clusters are dropped below
                centroids, labels = kmeans2(
                    samples, rng.choice(distinct, cluster_count, replace=False), 12
                )
            centres.append(centroids[np.unique(labels)])
            phases += [phase] * len(centres[-1])
        return cls(readout, np.array(phases), np.concatenate(centres))

    def predict_costs_s(self) -> np.ndarray:
        """Return the discounted future delay [C] that the readout predicts at each centre."""
        return (self.centres[:, 0] / ROOT_WEIGHT) ** 2

    def assign(self, decisions: Decisions) -> tuple[np.ndarray, np.ndarray]:
        """Return each decision's cluster [n] and its squared distance [n] from the centre.

        The cluster is -1 in a phase that has none.
        """
        latent = _embed_decisions(self.readout, decisions)
        clusters, distances = np.full(len(latent), -1), np.zeros(len(latent))
        for phase in np.unique(self.phases):
            if (rows := decisions.phase_one_hot[:, phase] > 0).any():
                candidates = np.flatnonzero(self.phases == phase)
                nearest, distances[rows] = vq(
                    latent[rows], self.centres[candidates], check_finite=False
                )
                clusters[rows] = candidates[nearest]
        return clusters, distances**2


def _embed_decisions(readout: np.ndarray, decisions: Decisions) -> np.ndarray:
    return compute_latent_states(
        readout, decisions.logits, decisions.embedding, decisions.phase_one_hot
    )


def _fit_readout(options: Options, discount: float) -> np.ndarray:
    """Fit the discounted future delay by least-squares TD(lambda) (Boyan, 2002)."""
    inputs = np.hstack((options.decisions.embedding, options.decisions.phase_one_hot), dtype=float)
    discounts = (discount**options.steps * (options.steps > 0))[:, None]
    traces, term, decay = inputs.copy(), inputs, _TD_LAMBDA * discounts
    for _ in range(24):
        term = np.roll(decay * term, 1, axis=0)
        traces += term
    traces *= discounts > 0
    td_matrix = traces.T @ (inputs - discounts * np.roll(inputs, -1, axis=0))
    ridge = _RIDGE * len(inputs) * np.eye(inputs.shape[1])
    return np.linalg.solve(td_matrix + ridge, traces.T @ options.costs_s).astype(np.float32)
