"""Run a trained policy on the signals of a SUMO simulation that the caller has started."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.control.safe import SafeController
from trafficmbrl.errors import InputError
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import (
    PRETRAINED_FILE,
    SHAPES,
    compute_policy_outputs,
    one_hot,
)
from trafficmbrl.policies.tabular import Table
from trafficmbrl.settings import Settings
from trafficmbrl.signals.sensing import Detections
from trafficmbrl.storage import (
    Arrays,
    is_file,
    load_arrays,
    parse_local_path,
    parse_run_path,
    save_arrays,
)

CONTROLLER_FILE = "controller.safetensors"
PRETRAINED = "pretrained"


def _has_controller_file(directory: Path) -> bool:
    return (directory / CONTROLLER_FILE).is_file()


class Controller(SafeController):
    """A policy with its timing rules. Without weights, every signal runs its program.

    The weights may include a table, which then decides in the states that it covers. The signals in
    `left_to_plan` fall back to their programs.
    """

    def __init__(
        self, weights: Arrays | None, settings: Settings, left_to_plan: Sequence[str] = ()
    ) -> None:
        if weights and not all(np.isfinite(array).all() for array in weights.values()):
            raise InputError("its weights are not all finite")
        self._table, self.policy = Table.split_weights(weights or {})
        if weights and {name: array.shape for name, array in self.policy.items()} != SHAPES:
            raise InputError("its weights are not those of a policy")
        super().__init__(settings, left_to_plan)
        self.weights = weights or None
        # Given the shape of the logits, returns noise to add to them.
        self.exploration_noise: Callable[[tuple[int, ...]], np.ndarray] | None = None
        self.choices = self.table_choices = 0  # counts of decisions with several legal phases

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load a controller from a run directory, a controller file, or the name "pretrained"."""
        path = parse_run_path(path)
        if str(path).casefold() == PRETRAINED and not (
            path.is_file() or _has_controller_file(path)
        ):
            path = PRETRAINED_FILE
        file = path / CONTROLLER_FILE if path.is_dir() else path
        if not is_file(file):
            cause = f"it holds no {CONTROLLER_FILE}" if path.is_dir() else "it doesn't exist"
            raise InputError(f"{path} is not a run: {cause}.")
        weights, metadata = load_arrays(file, "controller")
        settings = Settings.from_dict(metadata.get("settings"), file)
        left_to_plan = metadata.get("left_to_plan", [])
        try:
            if not isinstance(left_to_plan, list):
                raise InputError("its left_to_plan is not a list of signal IDs")
            return cls(weights, settings, left_to_plan)
        except InputError as error:
            raise InputError(f"{file} is damaged: {error}.") from None

    def save(self, path: str | Path) -> None:
        """Write the weights, settings and fallback signals to the file `path`."""
        metadata = {"settings": self.settings.to_dict(), "left_to_plan": self.left_to_plan}
        save_arrays(parse_local_path(path), "controller", self.weights or {}, metadata)

    def attach(self, sumo: Any) -> None:
        if self.weights:
            super().attach(sumo)
            if self.driver:
                self._layout = Layout.from_regions(self.driver.regions, self.driver.rules.colours)
                self._region_table = self._table and self._table.select_regions(self.driver.regions)
        self._is_attached = True

    def choose(self, driver: SignalDriver, sightings: Detections) -> np.ndarray:
        assert self.weights
        phases, masks = driver.signals.clocks["phase"], driver.signals.masks
        current, is_legal = one_hot(phases, masks), masks > 0
        logits, embedding = compute_policy_outputs(
            self.weights, driver.features, self._layout, current
        )
        is_decision_point = masks.sum(axis=1) > 1
        self.choices += int(is_decision_point.sum())
        if self._region_table:
            logits, is_table_hit = self._region_table.apply_to_logits(
                logits, embedding, current, is_legal
            )
            self.table_choices += int((is_table_hit & is_decision_point).sum())
        if self.exploration_noise:
            logits = logits + self.exploration_noise(logits.shape)
        return np.where(is_legal, logits, -np.inf).argmax(axis=1)
