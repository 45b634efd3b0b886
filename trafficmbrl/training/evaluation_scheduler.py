"""Schedules a run's SUMO episodes, which run concurrently with learning."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from trafficmbrl.models.recording import Recording, concatenate_regions
from trafficmbrl.runs.checkpoint import EpisodeSpec, EvaluationResult, Purpose, State
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, Episode, EpisodeJob, ScenarioInfo
from trafficmbrl.sumo.windows import (
    Window,
    choose_windows_by_cost,
    covers_scenario,
    estimate_cpu_s,
    estimate_delay_s,
)
from trafficmbrl.training.learner import PLAN, Candidate
from trafficmbrl.training.sumo_hosts import EpisodeHandle, SumoHosts

_MAX_VALIDATION_SEEDS = 3
_MAX_EXPLORATION_SEEDS = 2
_EXPLORATION_SEED_OFFSET = 10  # added to a validation seed
EXPLORATION_TEMPERATURE = 3.5  # a latent model needs data on actions that the policy would not take
_OVERSATURATED_WAIT_S = 60  # threshold on the mean wait to enter the network
_TIMEOUT_FACTOR = 3  # a jammed episode may take this many times the episode budget
_NEW_WINDOWS_FACTOR = 2  # windows are chosen again if the episode budget grows by this factor
# Relative to the episode budget: the windows' estimated cost, and the first episode's timeout.
_WINDOW_COST_FRACTION, _FIRST_TIMEOUT_FACTOR = 0.8, 1.4
_CORES_PER_EPISODE = 4  # while the actors learn


@dataclass
class EvaluationJob:
    """The episodes of one candidate, ordered by seed and then by scenario."""

    candidate: Candidate
    purpose: Purpose
    explores: bool  # also runs the exploration seeds, which only record data for a latent model
    records: bool
    episodes: list[Episode] = field(default_factory=list)


class JobProgress(NamedTuple):
    """The state of an evaluation job after another of its seeds has finished."""

    candidate: Candidate
    # One per seed, merged over scenarios; empty until all are done.
    recorded_episodes: list[Episode]
    result: EvaluationResult | None  # set after the job's last seed
    seed_count: int  # finished so far, including exploration seeds


def sample_sumo_seeds(rng: np.random.Generator) -> dict[Purpose, list[int]]:
    """Return the SUMO seeds by purpose.

    The first validation episode is also the recording. The test seed is never trained on.
    """
    test_seed = int(rng.integers(FIRST_SUMO_SEED, 2**30))
    return {
        "verdict": [test_seed],
        "validation": [test_seed + 1 + i for i in range(_MAX_VALIDATION_SEEDS)],
    }


def compute_overall_delay_s(delays_s: Sequence[float]) -> float:
    """Return the geometric mean of `delays_s`, which weights each scenario equally."""
    return math.prod(delay_s ** (1 / len(delays_s)) for delay_s in delays_s)


class EvaluationScheduler:
    """Queues and runs the episodes of evaluation jobs.

    The first episodes determine each scenario's windows and the number of validation seeds. Windows
    are chosen by their estimated cost, and chosen again if their first episode times out.
    """

    def __init__(
        self,
        hosts: SumoHosts,
        scenario_infos: Sequence[ScenarioInfo],
        settings: Settings,
        seeds: dict[Purpose, list[int]],
        job_budget_s: float,
    ) -> None:
        self.episode_specs: list[EpisodeSpec] = []  # by scenario, once all are known
        self.hosts, self.job_budget_s, self.seeds = hosts, job_budget_s, dict(seeds)
        self._settings, self._scenario_count = settings, len(hosts.configs)
        self._scenario_infos = scenario_infos
        self._windows: list[tuple[Window, ...]] = []  # by scenario, of the first episodes
        # Keyed by `is_plan`: the mean CPU time of the latest episodes on each seed.
        self._recent_cpu_s = {is_plan: deque[float](maxlen=3) for is_plan in (False, True)}
        self._queued: deque[tuple[EvaluationJob, int, int]] = deque()  # job, seed, scenario index
        self._running: deque[tuple[EvaluationJob, EpisodeHandle]] = deque()
        self._submitted: set[tuple[int | None, Purpose]] = set()
        self.actors_are_starting = False  # starting actors have priority where cores are few

    def needs_new_windows(self, episode_specs: Sequence[EpisodeSpec]) -> bool:
        """Return whether the stored episodes cover only a prefix, or far less than now fits."""
        return any(
            not episode_spec.windows
            or self._get_episode_budget_s() > _NEW_WINDOWS_FACTOR * episode_spec.cut_after_s
            for episode_spec in episode_specs
            if episode_spec.cut_after_s is not None
        )

    def restore(self, state: State) -> None:
        """Restore the finished jobs and the episode specs from a checkpoint's `state`."""
        self._submitted = {(result.version, result.purpose) for result in state.outcomes}
        if state.extents:
            self._set_episode_specs(state.extents, state.validation_seeds)

    def submit(
        self, candidate: Candidate, purpose: Purpose, explores: bool = False, records: bool = True
    ) -> None:
        """Queue an evaluation job, unless one was submitted for this version and `purpose`."""
        if (candidate.version, purpose) not in self._submitted:
            self._submitted.add((candidate.version, purpose))
            job = EvaluationJob(
                candidate, purpose, explores and self._settings.model == "latent", records
            )
            self._queued.extend(
                product([job], self._get_job_seeds(job), range(self._scenario_count))
            )

    def count_unfinished(self) -> int:
        """Return the number of queued and running episodes."""
        return len(self._queued) + len(self._running)

    def estimate_episode_cpu_s(self, is_plan: bool = False) -> float:
        """Return the mean over the scenarios. An unmeasured plan gets a controller's estimate."""
        recent_s = self._recent_cpu_s[is_plan] or self._recent_cpu_s[False]
        return fmean(recent_s or [episode_spec.cpu_s for episode_spec in self.episode_specs])

    def estimate_unfinished_cpu_s(self) -> float:
        """Return the estimated total CPU time of the queued and running episodes."""
        jobs = [entry[0] for entry in self._queued] + [entry[0] for entry in self._running]
        plan_count = sum(job.candidate is PLAN for job in jobs)
        plan_s = plan_count * self.estimate_episode_cpu_s(is_plan=True)
        return plan_s + (len(jobs) - plan_count) * self.estimate_episode_cpu_s()

    def is_estimating(self) -> bool:
        """Return whether any scenario's delay is estimated from windows."""
        return any(episode_spec.cut_after_s is not None for episode_spec in self.episode_specs)

    def get_default_concurrency(self) -> int:
        """Return the number of episodes that run concurrently while the actors learn."""
        return max(self.hosts.count_cores() // _CORES_PER_EPISODE, 1)

    def start(self, concurrency: int = 0) -> None:
        """Start queued episodes, until `concurrency` (0 for the default) are running.

        Until the first episodes end there is no data to learn from, so SUMO gets every core.
        """
        core_count = self.hosts.count_cores()
        can_defer = self.actors_are_starting and not any(
            entry[0].explores for entry in self._queued
        )
        default_concurrency = (
            core_count // _CORES_PER_EPISODE if can_defer else self.get_default_concurrency()
        )
        concurrency = (concurrency or default_concurrency) if self.episode_specs else core_count
        startable_count = concurrency - sum(not handle.is_done() for _, handle in self._running)
        for _ in range(min(startable_count, len(self._queued))):
            if not self.episode_specs and len(self._windows) == self._scenario_count:
                return
            job, seed, scenario_index = self._queued.popleft()
            if not self.episode_specs:
                self._windows.append(
                    self._choose_first_windows(self._scenario_infos[scenario_index])
                )
            self._running.append((job, self._start_episode(job, seed, scenario_index)))

    def poll_progress(self) -> JobProgress | None:
        """Collect the oldest episode if it has ended. Return its job's progress if it ends a seed.

        Episodes are collected in submission order.
        """
        if not (self._running and self._running[0][1].is_done()):
            return None
        job, handle = self._running.popleft()
        episode = handle.result()
        if not self.episode_specs and episode.cut_after_s is not None:
            self._retry_with_shorter_windows(job, episode)
            return None
        job.episodes.append(episode)
        if len(job.episodes) % self._scenario_count:
            return None
        latest_episodes = job.episodes[-self._scenario_count :]
        self._recent_cpu_s[job.candidate is PLAN].append(_compute_mean_cpu_s(latest_episodes))
        if not self.episode_specs:
            # A jam on one seed in three is common, so quick scenarios are validated on several.
            affordable_seed_count = self._get_episode_budget_s() / _compute_mean_cpu_s(
                latest_episodes
            )
            seed_count = int(np.clip(affordable_seed_count, 1, _MAX_VALIDATION_SEEDS))
            self._set_episode_specs(
                list(map(self._make_episode_spec, latest_episodes, self._windows, strict=True)),
                seed_count,
            )
        recorded_episodes, seed_count = [], len(job.episodes) // self._scenario_count
        for seed_index in (
            range(seed_count) if seed_count == len(self._get_recorded_seeds(job)) else ()
        ):
            seed_episodes = job.episodes[seed_index * self._scenario_count :][
                : self._scenario_count
            ]
            recordings = [episode.recording for episode in seed_episodes if episode.recording]
            if recordings and all(map(_is_complete, seed_episodes)):
                recorded_episodes.append(
                    _merge_episodes(seed_episodes, concatenate_regions(recordings))
                )
        is_last = len(job.episodes) == len(self._get_job_seeds(job)) * self._scenario_count
        result = self._build_result(job) if is_last else None
        return JobProgress(job.candidate, recorded_episodes, result, seed_count)

    def stop(self) -> None:
        """Cancel the queued episodes and stop the running ones."""
        self._queued.clear()
        while self._running:
            self._running.pop()[1].stop()

    def get_exploration_seeds(self) -> list[int]:
        """Return the seeds on which a latent run records with exploration."""
        count = _MAX_EXPLORATION_SEEDS if self._settings.model == "latent" else 0
        return [seed + _EXPLORATION_SEED_OFFSET for seed in self.seeds["validation"][:count]]

    def _choose_first_windows(self, scenario_info: ScenarioInfo) -> tuple[Window, ...]:
        windows = choose_windows_by_cost(scenario_info, self._get_episode_budget_s())
        if covers_scenario(windows):
            return windows
        return choose_windows_by_cost(
            scenario_info, _WINDOW_COST_FRACTION * self._get_episode_budget_s()
        )

    def _retry_with_shorter_windows(self, job: EvaluationJob, timed_out: Episode) -> None:
        """Restart the first episode, with the cost estimate scaled by its measured speed."""
        scenario_index = len(job.episodes)
        scenario_info, windows = self._scenario_infos[scenario_index], self._windows[scenario_index]
        progress = timed_out.duration_s / sum(window.simulated_s for window in windows)
        assert timed_out.cut_after_s
        ratio = (
            _WINDOW_COST_FRACTION * self._get_episode_budget_s() * progress / timed_out.cut_after_s
        )
        self._windows[scenario_index] = choose_windows_by_cost(
            scenario_info, ratio * estimate_cpu_s(scenario_info, windows)
        )
        seed = self._get_job_seeds(job)[0]
        self._running.appendleft((job, self._start_episode(job, seed, scenario_index)))

    def _start_episode(self, job: EvaluationJob, seed: int, scenario_index: int) -> EpisodeHandle:
        candidate = job.candidate
        controls_all = candidate is not PLAN and not candidate.fallback_signals
        timeout_factor = _TIMEOUT_FACTOR if self.episode_specs else _FIRST_TIMEOUT_FACTOR
        episode_job = EpisodeJob(
            self.hosts.configs[scenario_index],
            self._settings,
            seed,
            candidate.weights,
            records=seed in self._get_recorded_seeds(job) and controls_all,
            max_wall_s=self._get_episode_budget_s() * timeout_factor,
            left_to_plan=candidate.fallback_signals,
            temperature=0 if seed in self.seeds[job.purpose] else EXPLORATION_TEMPERATURE,
            windows=self.episode_specs[scenario_index].windows
            if self.episode_specs
            else self._windows[scenario_index],
            predicts_timeout=not self.episode_specs,
        )
        return self.hosts.start(episode_job)

    def _make_episode_spec(self, episode: Episode, windows: tuple[Window, ...]) -> EpisodeSpec:
        budget_s = None if covers_scenario(windows) else self._get_episode_budget_s()
        return EpisodeSpec(
            episode.duration_s, episode.vehicle_count, episode.cpu_s, budget_s, windows
        )

    def _get_job_seeds(self, job: EvaluationJob) -> list[int]:
        return self.seeds[job.purpose] + self.get_exploration_seeds() * job.explores

    def _get_recorded_seeds(self, job: EvaluationJob) -> list[int]:
        """Return the seeds to record: the first, or all for a latent model, its only data."""
        count = None if self._settings.model == "latent" else 1
        return (
            self._get_job_seeds(job)[:count] if job.purpose == "validation" and job.records else []
        )

    def _get_episode_budget_s(self) -> float:
        """Return the wall-clock time allowed for one episode."""
        return self.job_budget_s * min(self.get_default_concurrency() / self._scenario_count, 1)

    def _set_episode_specs(self, episode_specs: list[EpisodeSpec], seed_count: int) -> None:
        self.episode_specs = episode_specs
        self.seeds["validation"] = self.seeds["validation"][:seed_count]
        self._queued = deque(
            entry for entry in self._queued if entry[1] in self._get_job_seeds(entry[0])
        )

    def _build_result(self, job: EvaluationJob) -> EvaluationResult:
        scored_episodes = job.episodes[: len(self.seeds[job.purpose]) * self._scenario_count]
        by_scenario = [
            (scored_episodes[i :: self._scenario_count], spec)
            for i, spec in enumerate(self.episode_specs)
        ]
        waits_s = (
            fmean([episode.entry_wait_s for episode in episodes if not episode.gridlocks] or [0])
            for episodes, _ in by_scenario
        )
        return EvaluationResult(
            version=job.candidate.version,
            purpose=job.purpose,
            left_to_plan=job.candidate.fallback_signals,
            delays_s=[
                fmean(_compute_delay_lower_bound_s(episode, spec) for episode in episodes)
                for episodes, spec in by_scenario
            ],
            is_complete=all(map(_is_complete, scored_episodes)),
            is_oversaturated=max(waits_s) > _OVERSATURATED_WAIT_S,
            gridlocks=[
                [gridlock for episode in episodes for gridlock in episode.gridlocks]
                for episodes, _ in by_scenario
            ],
        )


def _compute_mean_cpu_s(episodes: Sequence[Episode]) -> float:
    return fmean(episode.cpu_s for episode in episodes)


def _is_complete(episode: Episode) -> bool:
    return episode.cut_after_s is None


def _compute_delay_lower_bound_s(episode: Episode, episode_spec: EpisodeSpec) -> float:
    """Return the episode's delay or, if it timed out, a lower bound: total delay only grows."""
    if _is_complete(episode):
        return episode.delay_s
    *finished, partial = episode.window_results
    weight = episode_spec.windows[len(finished)].weight if episode_spec.windows else 1
    finished_count = sum(result.vehicle_count for result in finished)
    vehicle_count = max(episode_spec.vehicles - finished_count, partial.vehicle_count, 1)
    finished_s = estimate_delay_s(episode_spec.windows[: len(finished)], finished)
    return finished_s + weight * partial.total_delay_s / vehicle_count


def _merge_episodes(episodes: list[Episode], recording: Recording) -> Episode:
    """Return one episode that summarises the episodes of all scenarios on one seed."""
    delay_s = compute_overall_delay_s([episode.delay_s for episode in episodes])
    cpu_s = _compute_mean_cpu_s(episodes)
    return replace(episodes[0], delay_s=delay_s, cpu_s=cpu_s, recording=recording)
