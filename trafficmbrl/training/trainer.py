"""The training loop: rounds of PPO on the actors, with concurrent validation in SUMO."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runs.checkpoint import Checkpoint
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runtime.hosts import ActorHost
from trafficmbrl.training.actor_group import ActorGroup
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.evaluation_scheduler import EvaluationScheduler
from trafficmbrl.training.learner import PLAN, Learner
from trafficmbrl.training.model_selection import ModelSelector
from trafficmbrl.training.result import Progress

_MILESTONES = (0.1, 0.3, 0.5, 0.7, 0.85)  # progress values at which the policy is validated
_POLL_PERIOD_S = 0.005
_CHECKPOINT_PERIOD_S = 3
# Of the elapsed time, if that is longer, since each checkpoint uploads the whole log to a store.
_CHECKPOINT_PERIOD_FRACTION = 0.005


class Trainer:
    """Runs the training loop from a checkpoint, which is empty for a new run."""

    def __init__(
        self,
        run: RunWriter,
        checkpoint: Checkpoint,
        model: InfluenceModel,
        scheduler: EvaluationScheduler,
        budget: Budget,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._state = state = checkpoint.state
        self._run, self._budget, self._on_progress = run, budget, on_progress
        self._seed = run.manifest["seeds"]["run"]
        rng = np.random.default_rng([self._seed, 1])
        # The pretrained policy was trained on the physics model, which a latent run must not use.
        settings = model.settings
        is_pretrained = settings.model == "physics" and settings.learning.start == "pretrained"
        self.learner = Learner(rng, is_pretrained)
        self.selector = ModelSelector(scheduler, self.learner, model, run, budget, self._log, rng)
        self.selector.restore_and_submit(checkpoint)
        if state.version:
            self.learner.restore(checkpoint)
        self._stage = "recording in SUMO"
        self._saved_at_s = budget.get_elapsed_s()

    def learn(self, cluster: ActorHost, worker_count: int | None, has_gpus: bool) -> None:
        """Run rounds until only the reserved time is left, and then start the final evaluation."""
        budget, selector, state = self._budget, self.selector, self._state
        model, scheduler = selector.model, selector.scheduler
        with closing(
            ActorGroup(cluster, worker_count, self.learner, model, budget, self._log, has_gpus)
        ) as actor_group:

            def has_recording() -> bool:
                scheduler.actors_are_starting = not actor_group.is_ready() and cluster.is_local
                return model.recording_count > 0

            actor_group.poll()  # the actors start while SUMO records
            scheduler.actors_are_starting = cluster.is_local
            if not self._wait_until(has_recording, needs_sumo=True):
                return
            self._stage = "waiting for actors"
            self._wait_until(lambda: actor_group.is_ready() or self._compute_progress() >= 1)
            scheduler.actors_are_starting = False
            self._confirm_progress()
            state.learning_since_s = state.learning_since_s or budget.get_elapsed_s()
            milestones = [
                milestone for milestone in _MILESTONES if milestone > self._compute_progress()
            ]
            while (progress := self._confirm_progress()) < 1:
                self._stage = "learning" if actor_group.is_ready() else "waiting for actors"
                if self._stage == "learning":
                    state.rounds += 1
                    actor_group.start_round((self._seed, 2, state.rounds), progress)
                if not self._wait_until(actor_group.is_round_over):
                    return
                actor_group.end_round()
                if milestones and progress >= milestones[0]:
                    if budget.is_synchronous:
                        self._wait_for_evaluations()
                    if selector.can_validate_within(budget.get_remaining_s()):
                        milestones = [milestone for milestone in milestones if milestone > progress]
                        selector.validate_latest()
        self._stage = "validating in SUMO"
        if budget.is_synchronous:
            self._wait_for_evaluations()
        self.save_checkpoint()
        selector.start_final_evaluation()

    def finish(self) -> None:
        """Wait for the final evaluation, and for a test episode of the best candidate."""
        self._wait_for_evaluations()
        # A late validation may have won.
        self.selector.scheduler.submit(self.selector.best_candidate, "verdict")
        self._wait_for_evaluations()

    def save_checkpoint(self, is_final: bool = False) -> None:
        """Write a checkpoint.

        A resumed run repeats the final evaluation, so its time counts as spent only if `is_final`.
        """
        learner, selector, state = self.learner, self.selector, self._state
        self._saved_at_s = self._budget.get_elapsed_s()
        if is_final or not selector.is_finalizing:
            state.spent_s = self._saved_at_s
        current_state = replace(
            state,
            version=learner.version,
            decisions=learner.decision_count,
            refits=selector.model.recording_count,
            validation_seeds=len(selector.scheduler.seeds["validation"]),
            extents=selector.scheduler.episode_specs,
            outcomes=list(selector.results.values()),
            kept_version=selector.best_candidate.version,
            kept_left_to_plan=selector.best_candidate.fallback_signals,
        )
        arrays = {
            "weights": learner.weights,
            "moments": learner.optimizer_state,
            "kept": selector.best_candidate.weights or {},
            "kept_critic": selector.best_candidate.critic or {},
        }
        self._run.save_checkpoint(Checkpoint(current_state, arrays))

    def _compute_progress(self) -> float:
        budget = self._budget
        since_s = self._state.learning_since_s or budget.get_elapsed_s()
        return budget.compute_progress(
            self.learner.decision_count, since_s, self.selector.estimate_reserved_time_s()
        )

    def _confirm_progress(self) -> float:
        """Return the progress, but measure the plan before concluding that no time is left.

        Until then the reserve estimates the plan's episodes at a controller's CPU time, which is
        often several times too much. They have to run before the end in any case.
        """
        is_plan_measured = self.learner.get_validation_delay_s(PLAN) is not None
        if self._compute_progress() >= 1 and not (is_plan_measured or self._budget.is_synchronous):
            self._wait_for_evaluations()
        return self._compute_progress()

    def _wait_for_evaluations(self) -> None:
        def is_idle() -> bool:
            self.selector.use_all_cores()
            return not self.selector.scheduler.count_unfinished()

        self._wait_until(is_idle, needs_sumo=True)

    def _wait_until(self, predicate: Callable[[], object], needs_sumo: bool = False) -> bool:
        """Wait for `predicate`, while polling SUMO and writing periodic checkpoints.

        Return False if the deadline passes first.
        """
        budget = self._budget
        while True:
            # In synchronous mode, results are processed only at fixed points, for repeatability.
            if needs_sumo or not budget.is_synchronous:
                self.selector.process_next_result(self.save_checkpoint, self._poll_while_fitting)
            self.selector.scheduler.start()
            period_s = max(_CHECKPOINT_PERIOD_S, _CHECKPOINT_PERIOD_FRACTION * self._saved_at_s)
            if budget.get_elapsed_s() > self._saved_at_s + period_s:
                self.save_checkpoint()
            self._report_progress()
            if budget.is_past_deadline():
                return False
            if predicate():
                return True
            time.sleep(_POLL_PERIOD_S)

    def _poll_while_fitting(self) -> None:
        self.selector.scheduler.start()
        self._report_progress("fitting the latent model")

    def _log(self, event: str, **values: object) -> None:
        self._run.log(event, self.learner.decision_count, self._budget.get_elapsed_s(), **values)

    def _report_progress(self, stage: str = "") -> None:
        budget, learner, best_candidate = self._budget, self.learner, self.selector.best_candidate
        done_fraction = min(
            1, max(budget.get_elapsed_s() / budget.seconds, learner.decision_count / budget.steps)
        )
        remaining_s = budget.get_elapsed_s() * (1 / done_fraction - 1) if done_fraction else None
        progress = Progress(
            stage=stage or self._stage,
            done=done_fraction,
            left_s=remaining_s,
            best=best_candidate.name,
            best_delay_s=learner.get_validation_delay_s(best_candidate),
            plan_delay_s=learner.get_validation_delay_s(PLAN),
        )
        self._on_progress(progress)
