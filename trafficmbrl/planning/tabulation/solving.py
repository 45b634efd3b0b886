"""Estimates one signal's abstract MDP in its local model, explores it with R-max, and solves it."""

import numpy as np

from trafficmbrl.abstraction.finite import Tally, value_iteration
from trafficmbrl.planning.tabulation.clusters import Clusters
from trafficmbrl.planning.tabulation.sampling import Decisions, Options, OptionSampler
from trafficmbrl.policies.tabular import UNKNOWN, Table, compute_region_key
from trafficmbrl.signals.region import Region

MIN_KNOWN_SAMPLE_COUNT = 20  # per option and cluster
_FITTING_ROLLOUT_COUNT = 4
_TEMPERATURE = 1.5  # of the policy's sampling, so that every plausible option is tried
_RMAX_PERIOD = 4  # one rollout in this many uses R-max
_RMAX_FRACTION = 0.3  # of such a rollout's decisions; more would give unrealistic traffic
_NOISE_PENALTY, _RARITY_PENALTY = 2, 0.25
_EXCLUDED_REWARD = -1e5


class Abstraction:
    """The abstract MDP of one signal, with C clusters as its states and P phases as its actions.

    `halves` are the tallies of the samples above and below their cluster's mean vehicle count.
    Their difference measures the abstraction's error.
    """

    def __init__(
        self, sampler: OptionSampler, max_cluster_count: int, rng: np.random.Generator
    ) -> None:
        self._sampler, self._rng = sampler, rng
        options = Options.concatenate(
            [sampler.run_rollout(self._sample_logits) for _ in range(_FITTING_ROLLOUT_COUNT)]
        )
        self.clusters = Clusters.fit(options, sampler.discount, max_cluster_count, rng)
        shape = len(self.clusters.phases), options.decisions.logits.shape[1]
        self.tally, *self.halves = (Tally(*shape, sampler.discount) for _ in range(3))
        self.visits, self._squared_radii, self._squared_td_errors = np.zeros((3, shape[0]))
        self._traffic_sums = np.zeros((shape[0], options.decisions.traffic.shape[1]))
        self._was_legal = np.zeros(shape, bool)
        self._record_options(options, is_on_policy=True)

    def explore(self, decision_count: int) -> None:
        """Sample about `decision_count` decisions in total, including those used for fitting."""
        sampler = self._sampler
        rollout_count = decision_count // sampler.steps_per_rollout - _FITTING_ROLLOUT_COUNT
        for index in range(1, rollout_count + 1):
            is_on_policy = index % _RMAX_PERIOD > 0
            if is_on_policy:
                options = sampler.run_rollout(self._sample_logits)
            else:
                # 0 is the maximum reward.
                optimistic_rewards = np.where(self._was_legal, 0, _EXCLUDED_REWARD)
                self._rmax_values = value_iteration(
                    self.tally.mdp(MIN_KNOWN_SAMPLE_COUNT, optimistic_rewards)
                )
                options = sampler.run_rollout(self._mix_rmax_values)
            self._record_options(options, is_on_policy)

    def compute_mean_traffic(self) -> np.ndarray:
        """Return each cluster's mean of `Decisions.traffic`, [C, 5]."""
        return self._traffic_sums / self.visits.clip(1)[:, None]

    def compute_action_values(self) -> np.ndarray:
        """Return the action values [C, P], with UNKNOWN for options that have too few samples.

        In a cluster with no known option the policy acts, at the cost that the readout predicts.
        Planning would favour the options that sampling noise or state aggregation overestimates. So
        each is penalised for its sampling noise, and for being rare in its cluster, where it leads
        to rarely visited states.
        """
        samples = self.tally.samples.clip(1)
        is_known = samples >= MIN_KNOWN_SAMPLE_COUNT
        fallback_rewards = -self.clusters.predict_costs_s()[:, None] * (1 - self.tally.discount)
        mdp = self.tally.mdp(
            MIN_KNOWN_SAMPLE_COUNT,
            np.where(is_known.any(1, keepdims=True), _EXCLUDED_REWARD, fallback_rewards),
        )
        td_std_s = np.sqrt(self._squared_td_errors / samples.sum(axis=1))[:, None]
        rarity = np.log(samples.max(axis=1, keepdims=True) / samples)
        mdp.rewards -= (
            is_known * td_std_s * (_NOISE_PENALTY / samples**0.5 + _RARITY_PENALTY * rarity)
        )
        return np.where(is_known, value_iteration(mdp), UNKNOWN)

    def build_table(self, region: Region, values: np.ndarray) -> Table:
        """Return the table of this signal, with the action values `values` [C, P]."""
        clusters, phases = self.clusters, np.eye(values.shape[1])[self.clusters.phases]
        has_phase = np.ones(values.shape[1])
        arrays = (
            compute_region_key(region),
            has_phase,
            clusters.readout,
            phases,
            clusters.centres,
            self._squared_radii,
            values,
        )
        return Table._make(array[None].astype(np.float32) for array in arrays)

    def _sample_logits(self, decisions: Decisions) -> np.ndarray:
        """Return the policy's logits with Gumbel noise, whose argmax is a sample of the policy."""
        return decisions.logits + self._rng.gumbel(0, _TEMPERATURE, decisions.logits.shape)

    def _mix_rmax_values(self, decisions: Decisions) -> np.ndarray:
        """Return R-max's action values for a random subset of `decisions`, else the logits."""
        uses_rmax = self._rng.random((len(decisions.logits), 1)) < _RMAX_FRACTION
        return np.where(
            uses_rmax, self._rmax_values[self.clusters.assign(decisions)[0]], decisions.logits
        )

    def _record_options(self, options: Options, is_on_policy: bool) -> None:
        """Add `options` to the tallies.

        An R-max rollout adds only the options that are still unknown, so that its exploration
        doesn't bias the others.
        """
        decisions = options.decisions
        clusters, distances = self.clusters.assign(decisions)
        has_cluster, next_clusters = clusters >= 0, np.roll(clusters, -1)
        np.maximum.at(self._squared_radii, clusters[has_cluster], distances[has_cluster])
        rows, phases = np.nonzero(decisions.is_legal & has_cluster[:, None])
        self._was_legal[clusters[rows], phases] = True
        is_counted = has_cluster & (next_clusters >= 0) & (options.steps > 0)
        if is_on_policy:
            np.add.at(self.visits, clusters[has_cluster], 1)
            np.add.at(self._traffic_sums, clusters[has_cluster], decisions.traffic[has_cluster])
        else:
            is_counted &= self.tally.samples[clusters, options.actions] < MIN_KNOWN_SAMPLE_COUNT
        values_s = np.hstack([decisions.embedding, decisions.phase_one_hot]) @ self.clusters.readout
        next_values_s = self.tally.discount**options.steps * np.roll(values_s, -1)
        td_errors_s = (options.costs_s + next_values_s - values_s)[is_counted]
        np.add.at(self._squared_td_errors, clusters[is_counted], td_errors_s**2)
        deviations = decisions.traffic - self.compute_mean_traffic()[clusters]
        is_above_mean = deviations[:, :-1].sum(axis=1) > 0
        columns = clusters, options.actions, -options.costs_s, next_clusters, options.steps
        masks = is_counted, is_counted & is_above_mean, is_counted & ~is_above_mean
        for tally, mask in zip((self.tally, *self.halves), masks, strict=True):
            tally.add(*(column[mask] for column in columns))
