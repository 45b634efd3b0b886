"""Fine-tunes a run's policy in the local models only, without SUMO episodes."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runtime.hosts import open_local_host
from trafficmbrl.training.actor_group import ActorGroup
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.learner import Learner

# The fraction of the training schedule at which fine-tuning starts. At 0, the learning rate and the
# entropy bonus degrade a trained policy by more than a short run recovers.
_INITIAL_SCHEDULE_PROGRESS = 0.7


type LogLine = tuple[str, int, float, dict[str, Any]]  # event, decision count, elapsed_s, values


def fine_tune_policy(
    learner: Learner,
    model: InfluenceModel,
    budget: Budget,
    reserve_s: float,
    workers: int | None,
    seed: int,
    on_progress: Callable[[float, str], None],
) -> list[LogLine]:
    """Train until only `reserve_s` of the `budget` remains, and return the log lines."""
    start_s, round_count, log_lines = None, 0, []

    def log(event: str, **values: Any) -> None:
        log_lines.append((event, learner.decision_count, budget.get_elapsed_s(), values))

    def get_progress() -> float:
        return budget.compute_progress(
            learner.decision_count, start_s or budget.get_elapsed_s(), reserve_s
        )

    with (
        open_local_host() as host,
        closing(ActorGroup(host, workers, learner, model, budget, log)) as actor_group,
    ):
        while (progress := get_progress()) < 1:
            on_progress(progress, "learning")
            if actor_group.is_ready():
                start_s, round_count = start_s or budget.get_elapsed_s(), round_count + 1
                actor_group.start_round(
                    (seed, 4, round_count),
                    _INITIAL_SCHEDULE_PROGRESS + (1 - _INITIAL_SCHEDULE_PROGRESS) * progress,
                )
            while not actor_group.is_round_over() and not budget.is_past_deadline():
                pass
            actor_group.end_round()
    return log_lines
