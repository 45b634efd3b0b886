"""Shifts of driver parameters. The presets are those of UGAT."""

from typing import Annotated

from pydantic import Field

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.build_directory import make_element
from trafficmbrl.transfer.shifts.base import Fraction, Shift
from trafficmbrl.transfer.shifts.draft import Draft

_ATTRIBUTES = {
    "accel": "accel",
    "decel": "decel",
    "emergency_decel": "emergencyDecel",
    "startup_delay_s": "startupDelay",
    "headway_s": "tau",
    "min_gap_m": "minGap",
    "imperfection": "sigma",
    "speed_factor": "speedFactor",
}
_EXCLUDED_CLASSES = (
    "pedestrian",
    "wheelchair",
    "bicycle",
    "scooter",
    "rail",
    "tram",
    "subway",
    "ship",
)
_DEFAULT_TYPE = "DEFAULT_VEHTYPE"

_Positive = Annotated[float, Field(ge=0.1, le=20)]


class DriverShift(Shift):
    """Sets parameters of every motor vehicle type. A field that is None changes nothing."""

    accel: _Positive | None = None
    decel: _Positive | None = None
    emergency_decel: _Positive | None = None
    startup_delay_s: Annotated[float, Field(ge=0, le=10)] | None = None
    headway_s: _Positive | None = None
    min_gap_m: _Positive | None = None
    imperfection: Fraction | None = None
    speed_factor: Annotated[float, Field(ge=0.3, le=2)] | None = None

    def apply(self, draft: Draft) -> None:
        fields = self.model_dump(exclude_none=True)
        if not fields:
            raise InputError(f"give at least one of {', '.join(_ATTRIBUTES)}.")
        values = {_ATTRIBUTES[name]: f"{value:g}" for name, value in fields.items()}
        type_elements = (
            element
            for root in draft.get_documents()
            for element in root.iter()
            if "vType" in element.tag
        )
        if all(element.get("id") != _DEFAULT_TYPE for element in type_elements):
            draft.prelude.append(make_element("vType", {"id": _DEFAULT_TYPE}))
        for vehicle_type in (
            element for root in draft.get_documents() for element in root.iter("vType")
        ):
            is_other_default = vehicle_type.get("id") in ("DEFAULT_PEDTYPE", "DEFAULT_BIKETYPE")
            if not (
                is_other_default or vehicle_type.get("vClass", "").startswith(_EXCLUDED_CLASSES)
            ):
                vehicle_type.attrib |= values
                # the legacy syntax for a car-following model's parameters
                for model in vehicle_type:
                    model.attrib |= {name: values[name] for name in values.keys() & model.attrib}


def _build_preset(*values: float) -> DriverShift:
    return DriverShift.model_validate(dict(zip(_ATTRIBUTES, values, strict=False)))


PRESETS = {
    "light-load": _build_preset(1.0, 2.5, 6.0, 0.5),
    "heavy-load": _build_preset(1.0, 2.5, 6.0, 0.75),
    "rain": _build_preset(0.75, 3.5, 6.0, 0.25),
    "snow": _build_preset(0.5, 1.5, 2.0, 0.5),
}
