"""Defines the target domain to which a controller is transferred."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.settings import Settings, merge_settings
from trafficmbrl.storage import parse_local_path, require_new_directory
from trafficmbrl.transfer.shifts.catalogue import parse_shifts
from trafficmbrl.transfer.shifts.draft import Draft


@dataclass(frozen=True)
class Target:
    """A scenario, and the settings that it imposes on every controller."""

    name: str
    config: Path
    # Entries of a settings file, which override those that a controller was trained with.
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, scenario: str | Path) -> Self:
        """Return `scenario` as a target, with no shifts."""
        config = find_scenario(scenario)
        return cls(config.stem, config)

    @classmethod
    def shifted(cls, scenario: str | Path, shifts: str, out: str | Path) -> Self:
        """Apply `shifts`, and write a copy to the new directory `out` if they change any file."""
        parsed_shifts, output_directory = parse_shifts(shifts), parse_local_path(out).resolve()
        draft = Draft(find_scenario(scenario))
        require_new_directory(output_directory)
        for shift in parsed_shifts:
            try:
                shift.apply(draft)
            except InputError as error:
                raise InputError(f"shift '{shifts}': {error}") from None
        Settings.from_dict(draft.overrides, f"shift '{shifts}'")
        return cls(shifts, draft.write(output_directory), draft.overrides)

    def settings(self, source_settings: Settings | str | Path | None = None) -> Settings:
        """Return `source_settings` with this target's overrides applied."""
        return Settings.from_dict(
            merge_settings(Settings.load(source_settings).to_dict(), self.overrides), self.name
        )

    def controller(self, run: str | Path) -> Controller:
        """Return the controller of `run`, with this target's sensors, actuation and rules."""
        source = Controller.load(run)
        return Controller(source.weights, self.settings(source.settings), source.left_to_plan)
