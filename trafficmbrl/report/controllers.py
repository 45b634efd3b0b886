"""Describes each controller of an evaluation: its method, its sensors and its decision interval."""

from dataclasses import dataclass

from trafficmbrl.results.evaluation import PLAN, ControllerResult
from trafficmbrl.settings import Sensors
from trafficmbrl.signals.detectors.placement import get_sensor_range

_KINDS = {
    "plan": "The scenario's own signal programs, unchanged.",
    "run": "The trained controller: a policy that trafficmbrl learned by reinforcement learning.",
    "own": "A controller that was supplied for this evaluation as code.",
}
_POLICIES = {
    PLAN: "A run that kept the plan, because training found no better controller.",
    "heuristic": "The trained controller, which is still the fixed heuristic.",
    "pretrained": "The pretrained policy, with no training on this scenario.",
    "table": "A table controller, abstracted from a policy that decides in rarely seen states.",
}
_BASELINES = {
    "webster": "Fixed times, worked out from the peak hour's flows by Webster's method.",
    "actuated": "SUMO's actuated control: a green lasts until there is a gap in its traffic.",
    "delay-based": "SUMO's delay-based control: a green lasts while delayed vehicles approach it.",
    "max-pressure": "Serves the phase with the most vehicles, less those halted on its exits.",
    "sotl": "Self-organising traffic lights: a red is served once it has gathered enough waiting.",
    "heuristic": "A fixed rule that serves the phase with most demand. Policies build on it.",
}
# The sensors and the decision interval of the baselines that SUMO runs itself.
_SUMO_SENSING = {
    "webster": ("None", "Fixed time"),
    "actuated": ("SUMO's loops, with no faults", "Every step"),
    "delay-based": ("SUMO's lane area detectors, with no faults", "Every step"),
}
_SENSOR_KINDS = {
    "all": "Every vehicle",
    "connected": "Connected vehicles ({share:.0%})",
    "zone": "A detection zone",
    "loops": "Stop-bar and advance loops",
}


@dataclass(frozen=True)
class ControllerDescription:
    """One row of the report's tables of controllers and sensors."""

    name: str
    method: str
    sensors: str
    decision_interval: str


def describe_controller(result: ControllerResult) -> ControllerDescription:
    """Return the texts for one row of the table of controllers."""
    if result.kind == "baseline":
        method = _BASELINES.get(result.controller, "")
    else:
        method = _POLICIES.get(result.policy) or _KINDS[result.kind]
    if result.left_to_plan:
        method += f" It keeps the plan at {', '.join(result.left_to_plan)}."
    return ControllerDescription(result.controller, method, *_describe_sensing(result))


def _describe_sensing(result: ControllerResult) -> tuple[str, str]:
    if result.kind == "baseline" and result.controller in _SUMO_SENSING:
        return _SUMO_SENSING[result.controller]
    if not result.seeds:
        return "Unknown: no episode finished", "Unknown"
    if result.sensing:
        interval = f"{result.sensing['decision_interval_s']:g} s"
        if delay_s := result.sensing["actuation_delay_s"]:
            interval += f", applied {delay_s:g} s later"
        return _describe_sensors(Sensors(**result.sensing["sensors"]), result), interval
    if result.kind == "own":
        return "Whatever its code reads from SUMO", "Set by its code"
    return "The programs' own detectors, if any", "Set by the programs"


def _describe_sensors(sensors: Sensors, result: ControllerResult) -> str:
    kind = _SENSOR_KINDS[sensors.kind].format(share=sensors.connected_share)
    other_settings = sensors.model_dump(
        exclude_defaults=True, exclude={"kind", "range_m", "connected_share"}
    )
    parts = [f"{kind} within {get_sensor_range(sensors):g} m"]
    parts += [f"{name} = {value:g}" for name, value in other_settings.items()]
    if result.kind == "baseline" and result.parameters.get("downstream_weight"):
        parts.append("exact queue lengths on the exits")
    return "; ".join(parts)
