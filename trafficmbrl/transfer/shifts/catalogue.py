"""Lists the shifts by name, and parses text such as `snow+dead-detectors:share=0.5,seed=1`."""

import re

from pydantic import ValidationError

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.transfer.shifts import demand, drivers, equipment, incidents
from trafficmbrl.transfer.shifts.base import Shift

SHIFTS: dict[str, Shift] = {
    **drivers.PRESETS,
    "drivers": drivers.DriverShift(),
    "demand": demand.DemandScale(),
    "turning": demand.Turning(),
    "surge": demand.Surge(),
    "sensors": equipment.SensorShift(),
    "noise": equipment.Noise(),
    "missed-vehicles": equipment.MissedVehicles(),
    "dead-detectors": equipment.DeadDetectors(),
    "stuck-detectors": equipment.StuckDetectors(),
    "short-zones": equipment.ShortZones(),
    "latency": equipment.Latency(),
    "action-delay": equipment.ActionDelay(),
    "fixed-order": equipment.FixedOrder(),
    "barriers": equipment.Barriers(),
    "closed-lane": incidents.ClosedLane(),
    "stalled-vehicle": incidents.StalledVehicle(),
}


def parse_shifts(text: str) -> list[Shift]:
    """Return the shifts in `text`, in the order in which they apply."""
    return [_parse_shift(part.strip()) for part in re.split(r"\+(?!\d)", text)]


def _parse_shift(text: str) -> Shift:
    raw_name, _, arguments = text.partition(":")
    name = raw_name.strip().casefold().replace("_", "-")
    if name not in SHIFTS:
        raise InputError(
            f"There is no shift '{raw_name}'.{format_suggestion(name, SHIFTS)} "
            f"They are: {', '.join(SHIFTS)}."
        )
    entries = SHIFTS[name].model_dump()
    for entry in filter(None, arguments.split(",")):
        key, _, value = (part.strip() for part in entry.partition("="))
        if key not in entries or not value:
            usage = ", ".join(f"{key}=..." for key in entries) or "no settings"
            raise InputError(f"shift '{text}': '{entry}' is not understood. {name} takes {usage}.")
        entries[key] = value
    try:
        return SHIFTS[name].model_validate(entries)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"shift '{text}': {first_error['loc'][0]}: {first_error['msg']}."
        ) from None
