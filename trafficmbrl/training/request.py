"""The arguments of a run, which its manifest stores and a resumed run must match."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trafficmbrl.backend.machine import validate_worker_count
from trafficmbrl.errors import InputError
from trafficmbrl.runs.files import list_manifest_scenarios
from trafficmbrl.scenario.catalogue import compute_scenario_digest
from trafficmbrl.settings import DeviceName, Model, Settings, is_gpu_requested


@dataclass(frozen=True)
class TrainingRequest:
    """The validated arguments of `train`. None means that an argument was not passed."""

    configs: Sequence[Path]
    settings: Settings | None
    minutes: float | None
    steps: int | None
    seed: int | None
    workers: int | None
    model: Model | None = None
    device: DeviceName = "auto"

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise InputError("Give minutes or steps, not both.")
        for name, value in (("minutes", self.minutes), ("steps", self.steps)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a number above 0, not {value}.")
        if self.seed and self.seed < 0:
            raise InputError(f"seed must be 0 or more, not {self.seed}.")
        validate_worker_count(self.workers)
        is_gpu_requested(self.device)

    def resolve_settings(self) -> Settings:
        """Return the settings or their defaults, with `model` overriding theirs if it is set."""
        settings = Settings.load(self.settings)
        return (
            Settings.from_dict(settings.to_dict() | {"model": self.model})
            if self.model
            else settings
        )

    def build_scenario_entries(self) -> dict[str, Any]:
        """Return the manifest entries with each scenario's path and digest."""
        first, *others = ([str(config), compute_scenario_digest(config)] for config in self.configs)
        return {"scenario": first[0], "scenario_digest": first[1], "more_scenarios": others}

    def merge_with_manifest(self, manifest: dict[str, Any], run: Path) -> TrainingRequest:
        """Return the request that resumes `run`, with unset arguments taken from `manifest`.

        Raise `InputError` if anything but the budget, the workers or the device differs.
        """
        stored_scenarios = list_manifest_scenarios(manifest)
        if list(map(compute_scenario_digest, self.configs)) != [
            digest for _, digest in stored_scenarios
        ]:
            paths = ", ".join(path for path, _ in stored_scenarios)
            raise InputError(
                f"{run} can't be resumed with another scenario, or one whose files have changed. "
                f"It was trained on {paths}."
            )
        settings, seed = Settings.from_dict(manifest["settings"], run), manifest["seeds"]["run"]
        if self.model and self.resolve_settings().model != settings.model:
            raise InputError(
                f"{run} has the {settings.model} model, and can't be resumed with another."
            )
        if self.settings and self.resolve_settings().to_dict() != settings.to_dict():
            raise InputError(f"{run} has other settings. Resume it without --config.")
        if self.seed not in (None, seed):
            raise InputError(f"{run} has seed {seed}, and can't be resumed with another.")
        minutes, steps = self.minutes, self.steps
        if not (minutes or steps):
            minutes, steps = manifest["minutes"], manifest["steps"]
        return TrainingRequest(
            configs=self.configs,
            settings=settings,
            minutes=minutes,
            steps=steps,
            seed=seed,
            workers=self.workers or manifest["workers"],
            device=self.device,
        )
