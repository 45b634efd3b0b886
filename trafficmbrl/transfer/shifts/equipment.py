"""Shifts of a signal's sensors, actuation and timing rules. They change settings, not files."""

from typing import Annotated, ClassVar

from pydantic import Field

from trafficmbrl.settings import SensorKind
from trafficmbrl.transfer.shifts.base import Fraction, Seconds, Seed, Shift
from trafficmbrl.transfer.shifts.draft import Draft


class _SettingsShift(Shift):
    """Overrides one setting per field: that in `setting_names`, or else that of the same name."""

    section: ClassVar[str] = "sensors"
    setting_names: ClassVar[dict[str, str]] = {}

    def apply(self, draft: Draft) -> None:
        fields = self.model_dump(exclude_none=True).items()
        draft.override_settings(
            **{self.section: {self.setting_names.get(name, name): value for name, value in fields}}
        )


class SensorShift(_SettingsShift):
    kind: SensorKind = "loops"
    range_m: float | None = None
    connected_share: float | None = None


class Noise(_SettingsShift):
    vehicles: Annotated[float, Field(ge=0)] = 3
    setting_names: ClassVar = {"vehicles": "count_noise"}


class MissedVehicles(_SettingsShift):
    share: Fraction = 0.2
    setting_names: ClassVar = {"share": "missed_share"}


class DeadDetectors(_SettingsShift):
    share: Fraction = 0.3
    from_s: Seconds | None = None
    seed: Seed | None = None
    setting_names: ClassVar = {
        "share": "dead_share",
        "from_s": "fail_after_s",
        "seed": "fault_seed",
    }


class StuckDetectors(DeadDetectors):
    setting_names = DeadDetectors.setting_names | {"share": "stuck_share"}


class ShortZones(_SettingsShift):
    range_m: float = 30


class Latency(_SettingsShift):
    delay_s: Seconds = 4
    setting_names: ClassVar = {"delay_s": "latency_s"}


class ActionDelay(_SettingsShift):
    delay_s: Seconds = 20
    section = "actuation"


class FixedOrder(Shift):
    """Makes every signal serve its phases in the program's order."""

    def apply(self, draft: Draft) -> None:
        signal_rules = {region.signal: {"phase_order": "fixed"} for region in draft.info.regions}
        draft.override_settings(rules={"phase_order": "fixed"}, signals=signal_rules)


class Barriers(Shift):
    """Splits each program's phases into a first and a second half. NEMA programs keep their own."""

    def apply(self, draft: Draft) -> None:
        for region in draft.info.regions:
            if all(phase.side is None for phase in region.phases):
                phases, half = list(range(len(region.phases))), (len(region.phases) + 1) // 2
                draft.override_settings(
                    signals={region.signal: {"barriers": [phases[:half], phases[half:]]}}
                )
