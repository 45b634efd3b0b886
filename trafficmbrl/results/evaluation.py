"""Result types of `evaluate` and `fidelity`. Their field names are the keys of the JSON output."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trafficmbrl.sumo.gridlock import Gridlock

if TYPE_CHECKING:
    from trafficmbrl.models.latent.quality import HorizonErrors

PLAN = "plan"
_LEVEL_LIMITS_S = (10, 20, 35, 55, 80)  # the Highway Capacity Manual's, for signals
_ARRIVAL_DEFICIT_THRESHOLD = 0.01  # as a fraction of the plan's arrivals


class Metric(NamedTuple):
    """The display properties of one metric."""

    title: str
    unit: str
    digits: int
    more_is_better: bool = False
    falls_in_gridlock: bool = False


METRICS = {
    "delay_s": Metric("Delay", "s", 1),
    "delay_p95_s": Metric("95th percentile of delay", "s", 1),
    "longest_wait_s": Metric("Maximum stopped time", "s", 0),
    "travel_time_s": Metric("Travel time", "s", 1),
    "stops": Metric("Stops", "per vehicle", 2, falls_in_gridlock=True),
    "queue": Metric("Mean queue", "vehicles", 1),
    "vehicles": Metric("Due to depart", "vehicles", 0, True),
    "arrived": Metric("Arrived", "vehicles", 0, True),
    "bus_delay_s": Metric("Bus delay", "s", 1),
    "pedestrian_delay_s": Metric("Pedestrian delay", "s", 1),
    "fuel_kg": Metric("Fuel", "kg", 1, falls_in_gridlock=True),
    "co2_kg": Metric("CO₂", "kg", 1, falls_in_gridlock=True),
    "teleports": Metric("Teleports", "", 1),
    "collisions": Metric("Collisions", "", 1),
    "emergency_brakings": Metric("Emergency braking", "", 1),
    "timing_violations": Metric("Timing violations", "", 1),
}


def get_level_of_service(delay_s: float) -> str:
    """Return the level of service, "A" to "F", for a mean delay at a signal."""
    return "ABCDEF"[sum(delay_s > limit_s for limit_s in _LEVEL_LIMITS_S)]


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds with its 95% confidence interval. The bounds are None for one seed."""

    mean: float
    low: float | None
    high: float | None

    @property
    def is_insignificant(self) -> bool:
        """Whether this difference is not statistically significant at the 5% level."""
        return self.low is None or self.high is None or self.low <= 0 <= self.high


@dataclass(frozen=True)
class LocationMetrics:
    """The metrics of a signal or of one turn at it, as means over seeds."""

    signal: str
    from_edge: str | None
    to_edge: str | None
    vehicles: float
    delay_s: float
    delay_p95_s: float
    longest_delay_s: float
    queue: float
    bus_delay_s: float | None
    level_of_service: str
    change_s: Estimate | None  # in delay, from the plan's
    direction: str = ""  # of a turn, such as "from the north, left"


@dataclass(frozen=True)
class ControllerResult:
    """The results of one controller, on one scenario at one demand scale."""

    controller: str
    kind: str  # "plan", "baseline", "run" or "own" (supplied by the user as code)
    parameters: dict[str, Any]  # as tuned
    seeds: list[int]  # whose episodes finished
    failures: dict[int, str]  # the cause, by seed
    measures: dict[str, Estimate]  # the METRICS that apply; empty if every episode failed
    changes: dict[str, Estimate]  # paired differences from the plan's
    lead_s: Estimate | None  # paired difference in delay from the best other controller's
    violations: dict[str, int]  # over all seeds, by kind
    signals: list[LocationMetrics]
    movements: list[LocationMetrics]
    queues: list[tuple[float, float, float]]  # time, halted and waiting to enter; seeds' mean
    rules: dict[str, Any] = field(default_factory=dict)  # the timing rules that applied to it
    signal_rules: dict[str, dict[str, Any]] = field(default_factory=dict)  # overrides by signal
    # Over all seeds, by kind. The signal with the most comes first.
    violations_by_signal: dict[str, dict[str, int]] = field(default_factory=dict)
    policy: str = ""  # of a run: "learned", "table", "pretrained", "heuristic" or "plan"
    left_to_plan: list[str] = field(default_factory=list)  # signals at which a run kept the plan
    # `sensors`, `decision_interval_s` and `actuation_delay_s`. It is empty for SUMO's programs,
    # and for a user's controller that is no SafeController.
    sensing: dict[str, Any] = field(default_factory=dict)
    gridlocks: dict[int, list[Gridlock]] = field(default_factory=dict)  # by seed, if it had any
    # Its vehicle count and the plan's, for each seed on which they differ.
    vehicle_count_mismatches: dict[int, tuple[int, int]] = field(default_factory=dict)

    @property
    def has_arrival_deficit(self) -> bool:
        """Whether over 1% fewer vehicles arrived than under the plan."""
        deficit = -self.changes["arrived"].mean if "arrived" in self.changes else 0
        return deficit > 0 and deficit > _ARRIVAL_DEFICIT_THRESHOLD * (
            self.measures["arrived"].mean + deficit
        )


@dataclass(frozen=True)
class ScenarioResult:
    """The comparison of all controllers, on one scenario at one demand scale."""

    scenario: str
    scale: float
    verdict: list[str]  # the sentences of the summary
    best: str | None  # the least delay, of those with no failed episode and the plan's vehicles
    rival: str | None  # the runner-up
    outcomes: list[ControllerResult]  # in ascending order of delay
    time_to_teleport_s: float | None = None  # None if halted vehicles are never teleported

    def describe_teleports(self) -> str:
        """Return a sentence on whether SUMO teleported halted vehicles, if an episode finished."""
        counts = [result.measures["teleports"].mean for result in self.outcomes if result.measures]
        if not counts:
            return ""
        if self.time_to_teleport_s:
            return (
                "Teleports were on, as the scenario sets them: SUMO moves a vehicle onward after "
                f"a halt of {self.time_to_teleport_s:g} s, which shortens jams."
            )
        if any(counts):
            return (
                "Teleports were off (time-to-teleport). Those that were counted follow from "
                "collisions or from the scenario's other teleport settings."
            )
        return "Teleports were off, so a jammed vehicle stayed where it was."


@dataclass(frozen=True)
class DesignChange:
    """The difference in a controller's delay between a scenario and the first scenario.

    The reference is the plan's delay if the controller did not run on the first scenario.
    """

    scenario: str
    scale: float
    controller: str
    change_s: Estimate


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`."""

    command: str
    versions: dict[str, str]
    seeds: list[int]
    cases: list[ScenarioResult]
    designs: list[DesignChange]
    failed_episodes: int


@dataclass(frozen=True)
class Replay:
    """The recording of one controller in the replay window, on the first seed and scale."""

    switches: dict[str, list[tuple[float, str]]]  # each signal's states, timed from the beginning
    # Columns, one row for each vehicle in each second: `second` of the window, `vehicle` (a
    # number), `x`, `y`, `speed`, and `along_m` the corridor, which is NaN off it.
    trajectories: dict[str, np.ndarray]


@dataclass(frozen=True)
class CorridorSignal:
    """A signal on the corridor of the time-space diagram."""

    signal: str
    at_m: float  # position along the corridor
    links: list[int]  # indices into its state string that control the corridor's traffic


@dataclass(frozen=True)
class NetworkGeometry:
    """The geometry and the replays that the report draws for one scenario."""

    scenario: str
    config: str
    duration_s: float
    left_alone: dict[str, str]  # the reason, by uncontrolled signal
    roads: list[tuple[int, list[tuple[float, float]]]]  # each edge's number of lanes and its shape
    stop_lines: dict[str, list[tuple[int, float, float]]]  # by signal: each link's index, x and y
    phases: dict[str, list[str]]  # each signal's green states
    corridor_m: float
    corridor: list[CorridorSignal]
    replay_start_s: float
    replay_duration_s: int
    replays: dict[str, Replay] = field(default_factory=dict)  # by controller


@dataclass(frozen=True)
class LearningCurve:
    """The training progress of one run. Each point is (elapsed seconds, value)."""

    run: str
    local_time_loss: list[tuple[float, float]]  # a model's estimate, in s/s per signal
    validations: list[tuple[float, float]]  # delay in SUMO
    plan_delay_s: float | None
    # The name of each validated candidate: "heuristic", "pretrained" or "policy N".
    candidate_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TrafficMetrics:
    """The mean traffic metrics of a region over an episode."""

    time_loss: float  # seconds per second
    throughput_per_h: float
    queue: float
    queue_p95: float
    discharge_per_h: float | None  # of a movement whose queue is discharging


@dataclass(frozen=True)
class Calibration:
    """The calibration of the predicted probability of a nonzero count, on a held-out episode."""

    loss: float  # negative log-likelihood, in nats per step
    constant_rate_loss: float
    error: float  # expected calibration error: the weighted mean of |probability - frequency|
    bins: list[tuple[float, float, int]]  # mean probability, frequency and step count


@dataclass(frozen=True)
class RegionFidelity:
    """The comparison of a region's local model with SUMO."""

    signal: str
    sumo: TrafficMetrics
    replayed: TrafficMetrics  # with SUMO's sources, so any error is the vehicle model's
    sampled: TrafficMetrics  # with sources sampled from the predictor
    vehicle_error: float  # in time loss: replayed minus SUMO's
    predictor_error: float  # sampled minus replayed
    calibration: dict[str, Calibration]  # by kind: "arrivals", "exits", "gates"


@dataclass(frozen=True)
class Fidelity:
    """The result of `fidelity`."""

    run: str
    scenario: str
    controller: str
    seed: int
    simulated_s: float
    network: RegionFidelity  # sums over the regions, and the pooled discharge rate
    regions: list[RegionFidelity]  # the largest error in time loss first
    page: str  # the path of the page with its plots
    interval_s: float
    # Of a latent model, by the policy that ran in SUMO. In quotes, or `inspect` would fail on it.
    horizons: "dict[str, HorizonErrors]"  # noqa: UP037
