"""Define the reward: the negative time loss of a region's traffic, as in SUMO's `timeLoss`."""

from trafficmbrl.backend.jit import ONE, ZERO, kernel
from trafficmbrl.settings import Rules

BUS_CLASSES = ("bus", "coach", "tram")


@kernel
def compute_time_loss(speed: float, desired_speed: float) -> float:
    """Return the seconds lost in one second of driving at `speed`."""
    return max(ONE - speed / desired_speed, ZERO)


def get_vehicle_weight(is_bus: bool, rules: Rules) -> float:
    return rules.bus_weight if is_bus else 1.0
