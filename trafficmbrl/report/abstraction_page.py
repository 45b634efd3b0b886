"""The result types of `abstract`, and its HTML page."""

from dataclasses import asdict, dataclass
from pathlib import PurePath

from trafficmbrl.report.rendering import render_page


@dataclass(frozen=True)
class SignalAbstraction:
    """Statistics of one signal's abstract MDP. Rewards and values are in vehicle-seconds."""

    signal: str
    states: int  # the number of abstract states
    known_share: float  # fraction of simulated decisions in states with a known option
    reward_gap: float | None  # maximum between the fuller and the emptier half of a state
    transition_gap: float | None  # the same, in the probability of any next state
    loss_bound: float | None  # derived from the two gaps; all three are None with too few samples
    is_vacuous: bool
    value_range: float  # from the best state to the worst
    samples: int  # median sample count of a known option
    transition_error: float  # L1 error that `samples` dependent samples exceed with probability 5%


@dataclass(frozen=True)
class AbstractionResult:
    """The result of `abstract`. Its field names are the keys of `--json`."""

    run: str
    source: str
    table_share: float  # fraction of the decision points in SUMO that the table decided
    delay_s: float
    policy_delay_s: float
    loss: float  # the table's added delay, as a fraction of the policy's delay
    seed: int
    simulated_s: float
    signals: list[SignalAbstraction]
    page: str


@dataclass(frozen=True)
class MdpDiagram:
    """One signal's abstract MDP. Each list after `phases` has one entry per state."""

    signal: str
    phases: list[str]  # SUMO's state of each
    phase: list[int]
    action: list[int]  # -1 where the policy decides
    value: list[float]
    share: list[float]  # fraction of the decisions
    traffic: list[list[float]]  # see tabulation.sampling.Decisions
    onward: list[list[tuple[int, float]]]  # the most probable next states, with probabilities


def render_abstraction_page(result: AbstractionResult, diagrams: list[MdpDiagram]) -> str:
    data, name = list(map(asdict, diagrams)), PurePath(result.source).name
    return render_page("abstraction.html", ["abstraction"], data, result=result, name=name)
