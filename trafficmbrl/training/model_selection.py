"""Processes a run's SUMO episodes: refits the model and selects the best controller."""

import math
from collections.abc import Callable
from dataclasses import asdict
from itertools import cycle

import numpy as np

from trafficmbrl.control.controller import Controller
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.runs.checkpoint import Checkpoint, EvaluationResult, Purpose
from trafficmbrl.runs.model_files import save_world_model
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runs.windows import dump_windows
from trafficmbrl.storage import Arrays
from trafficmbrl.sumo.jobs import Episode
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.evaluation_scheduler import EvaluationScheduler, compute_overall_delay_s
from trafficmbrl.training.latent_checks import LATER_FIT_FRACTION, refit_latent_model
from trafficmbrl.training.learner import PLAN, Candidate, Learner, is_learned
from trafficmbrl.training.physics_rollouts import fit_headway_level

_RESERVE_MARGIN = 1.15
_CONTENTION_FACTOR = 1.7  # the slowdown of an episode that runs concurrently with the actors
_MIN_VALIDATION_INTERVAL = 2_000_000  # in decisions, or validation would dominate a short run
_REFIT_UPDATES = 40  # few, since the actors wait; later fits refine a rough first one
_JAMMED_FRACTION = 0.25  # a signal counts as jammed above this fraction of the steps
_FALLBACK_FRACTIONS = (2 / 3, 1 / 3, 1)  # of the jammed signals, which fall back to the plan
_GRIDLOCK_DELAY_FACTOR = 1.5  # times the minimum delay; worse recordings are unrepresentative
_ESTIMATE_MARGIN = 0.05  # of the plan's delay; a smaller gain is within the error of windows


class ModelSelector:
    """Submits evaluation jobs, refits the model to the recordings and saves the best candidate."""

    def __init__(
        self,
        scheduler: EvaluationScheduler,
        learner: Learner,
        model: InfluenceModel,
        run: RunWriter,
        budget: Budget,
        log: Callable[..., None],
        rng: np.random.Generator,
    ) -> None:
        self.best_candidate = PLAN  # the controller in the run's directory
        self.results: dict[tuple[int | None, Purpose], EvaluationResult] = {}
        self.is_finalizing = False
        self.scheduler, self.model, self._budget = scheduler, model, budget
        self._learner, self._run, self._log, self._rng = learner, run, log, rng
        self._min_recorded_delay_s, self._last_validation_decision_count = np.inf, 0
        self._latest_candidate = learner.heuristic
        self._fallback_fractions = cycle(_FALLBACK_FRACTIONS)

    def restore_and_submit(self, checkpoint: Checkpoint) -> None:
        """Restore the results in `checkpoint`, and submit the initial jobs that have none."""
        state, arrays, scheduler = checkpoint.state, checkpoint.arrays, self.scheduler
        heuristic, initial_candidate = self._learner.heuristic, self._learner.initial_candidate
        scheduler.restore(state)

        def restore_candidate(version: int | None, fallback_signals: tuple[str, ...]) -> Candidate:
            # Only the best candidate can still be selected, so only its weights are stored.
            policy = Candidate(
                version, arrays.get("kept"), fallback_signals, arrays.get("kept_critic")
            )
            return {fixed.version: fixed for fixed in (PLAN, heuristic, initial_candidate)}.get(
                version, policy
            )

        self.best_candidate = restore_candidate(state.kept_version, state.kept_left_to_plan)
        for result in state.outcomes:
            self._record_result(restore_candidate(result.version, result.left_to_plan), result)
        self._set_best_candidate(self._select_best_candidate())
        if self.best_candidate is not PLAN and not self.best_candidate.fallback_signals:
            self._min_recorded_delay_s = (
                self._learner.get_validation_delay_s(self.best_candidate) or np.inf
            )
        self._store_windows()
        scheduler.submit(heuristic, "validation", explores=True)
        scheduler.submit(PLAN, "validation")
        scheduler.submit(self.best_candidate, "validation")
        # Don't record, since a refit would only delay the actors.
        scheduler.submit(initial_candidate, "validation", records=False)
        scheduler.submit(PLAN, "verdict")

    def process_next_result(
        self, save_checkpoint: Callable[[], None], poll: Callable[[], None]
    ) -> None:
        """Process the scheduler's next progress report, if there is one.

        `poll` is called repeatedly during a long fit.
        """
        if not (progress := self.scheduler.poll_progress()):
            return
        self.scheduler.start()
        self._store_windows()
        if progress.result:
            self._process_result(progress.candidate, progress.result, progress.seed_count)
        if progress.recorded_episodes and not self.is_finalizing:
            if self.model.recording_count:  # a refit is slow, so save a better controller first
                save_checkpoint()
            self._refit_model(progress.recorded_episodes, progress.candidate.weights, poll)
        save_checkpoint()

    def validate_latest(self) -> None:
        """Submit the latest policy for validation.

        After a loss to the plan, jammed signals fall back to it: a policy that can't beat the plan
        in a jam may still beat it at the other signals.
        """
        if self._latest_candidate.version != self._learner.get_latest_candidate().version:
            fallback_signals = (
                self._choose_fallback_signals() if self._learner.has_lost_to_plan() else ()
            )
            self._latest_candidate = self._learner.get_latest_candidate(fallback_signals)
        self._last_validation_decision_count = self._learner.decision_count
        records = not self.is_finalizing
        self.scheduler.submit(
            self._latest_candidate, "validation", explores=records, records=records
        )

    def start_final_evaluation(self) -> None:
        """Submit validation of the latest policy, and test episodes for it and the incumbent.

        Both are tested because the selection is unknown until validation finishes.
        """
        self.is_finalizing = True
        incumbents = [self.best_candidate] if self._should_test_incumbent() else []
        self.validate_latest()
        for candidate in (self._latest_candidate, *incumbents):
            self.scheduler.submit(candidate, "verdict")
        self.use_all_cores()

    def use_all_cores(self) -> None:
        """Start one episode per core, and one more so that no core idles at the end."""
        self.scheduler.start(self.scheduler.hosts.count_cores() + 1)

    def estimate_reserved_time_s(self) -> float:
        """Return the time to reserve for the final evaluation and the unfinished episodes."""
        return self._estimate_final_evaluation_s(self._should_test_incumbent())

    def can_validate_within(self, seconds: float) -> bool:
        """Return whether a validation is due, and fits in `seconds` with the final evaluation.

        One that overlapped the final evaluation would only take time from the last policy.
        """
        is_latent = isinstance(self.model, LatentModel)
        is_early = (
            self._learner.decision_count
            < self._last_validation_decision_count + _MIN_VALIDATION_INTERVAL
        )
        if is_early and not (is_latent or self._budget.is_synchronous):
            return False
        seed_count = self._count_validation_seeds() + len(self.scheduler.get_exploration_seeds())
        wave_count = math.ceil(
            seed_count
            * len(self.scheduler.episode_specs)
            / self.scheduler.get_default_concurrency()
        )
        required_s = _CONTENTION_FACTOR * wave_count * self.scheduler.estimate_episode_cpu_s()
        required_s += self._estimate_final_evaluation_s(tests_incumbent=True)
        if is_latent and not self._budget.is_synchronous:
            # Allow time for the fit, and as much again to train on its result.
            required_s += 2 * LATER_FIT_FRACTION * self._budget.seconds
        return not self.scheduler.count_unfinished() and seconds > required_s

    def get_comparable_results(self) -> tuple[EvaluationResult | None, EvaluationResult | None]:
        """Return the best candidate's and the plan's test results, or else their validation's."""
        for purpose in ("verdict", "validation"):
            best_result, plan = (
                self.results.get((candidate.version, purpose))
                for candidate in (self.best_candidate, PLAN)
            )
            if best_result and plan and best_result.is_complete:
                return best_result, plan
        return None, None

    def has_lost_test(self, scenario_index: int) -> bool:
        """Return whether the best candidate had more delay than the plan on the test seed.

        A lower bound on the candidate's delay can show that, but one on the plan's can't.
        """
        best_result, plan = (
            self.results.get((candidate.version, "verdict"))
            for candidate in (self.best_candidate, PLAN)
        )
        return bool(
            best_result
            and plan
            and plan.is_complete
            and best_result.delays_s[scenario_index] > plan.delays_s[scenario_index]
        )

    def find_rejected(self) -> Candidate | None:
        """Return the winner of validation if its loss on the test seed outweighs its gain there."""
        winner = self._select_by_validation()
        plan_results = [
            self.results.get((PLAN.version, purpose)) for purpose in ("validation", "verdict")
        ]
        is_plan_complete = all(result and result.is_complete for result in plan_results)
        if not is_plan_complete or (winner.version, "verdict") not in self.results:
            return None
        is_worse = self._compute_pooled_delay_s(winner) > self._compute_pooled_delay_s(PLAN)
        return winner if is_worse else None

    def _choose_fallback_signals(self) -> tuple[str, ...]:
        """Return the best candidate's fallback signals, or else the most jammed signals.

        In the second case, each call takes the next of `_FALLBACK_FRACTIONS` of the jammed signals.
        """
        # Several scenarios may have a signal with the same ID.
        if self.best_candidate.fallback_signals or len(self.scheduler.episode_specs) > 1:
            return self.best_candidate.fallback_signals
        jammed_fractions = np.mean(
            [recording.history["is_jammed"].mean(axis=0) for recording in self.model.recordings], 0
        )
        count = min(
            round(next(self._fallback_fractions) * (jammed_fractions > _JAMMED_FRACTION).sum()),
            len(jammed_fractions) - 1,
        )
        return tuple(
            self.model.regions[index].signal for index in np.argsort(-jammed_fractions)[:count]
        )

    def _should_test_incumbent(self) -> bool:
        """Return whether the final evaluation tests the incumbent as well as the latest policy.

        A run's only learned policy seldom loses, so the incumbent is then tested only if that takes
        no time from learning.
        """
        versions = self._latest_candidate.version, *(version for version, _ in self.results)
        if any(map(is_learned, versions)):
            return True
        with_incumbent_s = self._estimate_final_evaluation_s(tests_incumbent=True)
        return with_incumbent_s == self._estimate_final_evaluation_s(tests_incumbent=False)

    def _estimate_final_evaluation_s(self, tests_incumbent: bool) -> float:
        scheduler, episode_s = self.scheduler, self.scheduler.estimate_episode_cpu_s()
        episode_count = (self._count_validation_seeds() + 1 + tests_incumbent) * len(
            scheduler.episode_specs
        )
        total_s = episode_count * episode_s + scheduler.estimate_unfinished_cpu_s()
        return _RESERVE_MARGIN * max(episode_s, total_s / scheduler.hosts.count_cores())

    def _count_validation_seeds(self) -> int:
        return len(self.scheduler.seeds["validation"])

    def _store_windows(self) -> None:
        """Put each scenario's windows in the manifest, for the commands that repeat a recording."""
        if windows := [episode_spec.windows for episode_spec in self.scheduler.episode_specs]:
            entry = dump_windows(self._run.manifest, windows)
            if entry != self._run.manifest.get("windows"):
                self._run.update_manifest(windows=entry)

    def _refit_model(
        self, episodes: list[Episode], weights: Arrays | None, poll: Callable[[], None]
    ) -> None:
        """Refit the model to the recordings of `episodes`, made under `weights`, and save it."""
        self._min_recorded_delay_s = min(
            self._min_recorded_delay_s, *(episode.delay_s for episode in episodes)
        )
        is_latent = isinstance(model := self.model, LatentModel)
        # A latent model needs the failed episodes too, or the policy would keep exploiting it.
        max_delay_s = math.inf if is_latent else _GRIDLOCK_DELAY_FACTOR * self._min_recorded_delay_s
        new_recordings = [
            episode.recording
            for episode in episodes
            if episode.recording and episode.delay_s <= max_delay_s
        ]
        if not (new_recordings and weights):
            return
        new_recordings.reverse()  # the last counts as on-policy, so exploration goes first
        for recording in new_recordings[:-1]:
            model.add(recording)
        for source, score in model.refit(new_recordings[-1], self._rng, _REFIT_UPDATES).items():
            self._log(f"{source}_predictor", **asdict(score))
        if isinstance(model, LatentModel):
            warnings = refit_latent_model(
                model, new_recordings, weights, self._budget, self._rng, self._log, poll
            )
            self._run.update_manifest(doubts=warnings)
        else:
            step_size = 1 / len(model.recordings)
            model.headway_levels += step_size * (
                fit_headway_level(model, weights, new_recordings[-1]) - model.headway_levels
            )
        save_world_model(self._run.directory, model, len(new_recordings))

    def _process_result(
        self, candidate: Candidate, result: EvaluationResult, seed_count: int
    ) -> None:
        """Log and record `result`, and update the best candidate."""
        delay_key = "plan_delay_s" if candidate is PLAN else "delay_s"
        self._log(
            result.purpose,
            controller=candidate.name,
            complete=result.is_complete,
            left_to_plan=len(candidate.fallback_signals),
            seeds=seed_count,
            gridlocks=sorted(
                {gridlock.junction for gridlocks in result.gridlocks for gridlock in gridlocks}
            ),
            simulated_s=round(sum(spec.duration_s for spec in self.scheduler.episode_specs)),
            **{delay_key: compute_overall_delay_s(result.delays_s)},
        )
        self._record_result(candidate, result)
        if (best_candidate := self._select_best_candidate()).version != self.best_candidate.version:
            self._set_best_candidate(best_candidate)

    def _record_result(self, candidate: Candidate, result: EvaluationResult) -> None:
        self.results[candidate.version, result.purpose] = result
        if result.purpose == "validation" and (result.is_complete or candidate is PLAN):
            self._learner.record_validation(candidate, compute_overall_delay_s(result.delays_s))

    def _select_best_candidate(self) -> Candidate:
        """Return the candidate to save.

        An incumbent that won on shorter episodes stays until it has been validated on the current
        ones.
        """
        is_validated = all(
            (candidate.version, "validation") in self.results
            for candidate in (PLAN, self.best_candidate)
        )
        if not is_validated:
            return self.best_candidate
        return PLAN if self.find_rejected() else self._select_by_validation()

    def _select_by_validation(self) -> Candidate:
        plan_margin = _ESTIMATE_MARGIN if self.scheduler.is_estimating() else 0
        return self._learner.select_best_candidate(plan_margin, self._list_gridlocked_versions())

    def _list_gridlocked_versions(self) -> list[int | None]:
        """Return the versions that gridlocked in windows in which the plan did not.

        A gridlock outlasts its window, so their estimated delays are far too low.
        """
        if not (plan := self.results.get((PLAN.version, "validation"))):
            return []
        return [
            result.version
            for result in self.results.values()
            if result.purpose == "validation"
            for episode_spec, gridlocks, plan_gridlocks in zip(
                self.scheduler.episode_specs, result.gridlocks, plan.gridlocks, strict=False
            )
            if episode_spec.cut_after_s is not None and gridlocks and not plan_gridlocks
        ]

    def _compute_pooled_delay_s(self, candidate: Candidate) -> float:
        """Return the mean delay over the validation seeds and the test seed."""
        validation_s = np.array(self.results[candidate.version, "validation"].delays_s)
        test_s = np.array(self.results[candidate.version, "verdict"].delays_s)
        seed_count = self._count_validation_seeds()
        pooled_s = (seed_count * validation_s + test_s) / (seed_count + 1)
        return compute_overall_delay_s(pooled_s.tolist())

    def _set_best_candidate(self, best_candidate: Candidate) -> None:
        self._run.save_controller(
            Controller(best_candidate.weights, self.model.settings, best_candidate.fallback_signals)
        )
        self.best_candidate = best_candidate
        self._run.update_manifest(controller=best_candidate.name)
