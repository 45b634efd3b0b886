"""A road network and its signal programs, as plain data."""

from dataclasses import dataclass, field

ONLINE_PROGRAM_ID = "online"  # SUMO's name for the program that holds a state set by a client
ORIGINAL_PROGRAM_PARAMETER = "trafficmbrl.program"  # on that program: the ID of the one it replaced

type Point = tuple[float, float]


@dataclass(frozen=True)
class Lane:
    """A SUMO lane, with the vehicle classes that it allows."""

    id: str
    edge: str
    index: int  # from the kerb
    length_m: float
    speed_limit: float  # m/s
    takes_cars: bool
    takes_vehicles: bool
    is_cycle_lane: bool


@dataclass(frozen=True)
class Connection:
    """A path across a junction, from the end of one lane to the start of another."""

    from_lane: str
    to_lane: str
    via: tuple[str, ...]  # internal lanes; a second one begins at a turn's waiting position
    gives_way: bool
    turns_around: bool


@dataclass(frozen=True)
class Link:
    """A connection that a signal controls."""

    index: int  # into the signal's state string
    connection: Connection
    crossing: str | None  # the crossing's lane, if this is a pedestrian link
    shape: tuple[Point, ...]
    crosses: frozenset[str]  # the internal lanes of its foes
    gives_way_to: frozenset[str]  # the incoming lanes that have priority over it
    direction: str = "s"  # SUMO's letter: s is straight on
    heading: float = 0  # at the stop line, in radians
    # The conflicting connections, as (from lane, to lane). None if the network file omits them.
    foes: frozenset[tuple[str, str]] | None = None


@dataclass(frozen=True)
class Stage:
    """One `<phase>` of a SUMO program: a state string and its duration."""

    state: str
    duration_s: float
    min_duration_s: float | None = None  # only where the program lets the duration vary
    name: str = ""
    yellow_s: float = 0  # these two only in NEMA programs, which have no stages for them
    red_s: float = 0
    next: tuple[int, ...] = ()  # the stages that may follow, if not the next in the list
    max_duration_s: float | None = None  # only in NEMA programs


@dataclass(frozen=True)
class Program:
    """A SUMO signal program (`<tlLogic>`)."""

    id: str
    kind: str  # static, actuated, delay_based, NEMA, rail, off or other
    stages: tuple[Stage, ...]
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ProgramSchedule:
    """A signal's pending switches to other programs, from a SUMO WAUT."""

    switches: tuple[tuple[float, Program], ...] = ()  # (time_s of first occurrence, program)


@dataclass(frozen=True)
class Signal:
    """A SUMO traffic light, with its active program and the links that it controls."""

    id: str
    program: Program  # the active one
    links: tuple[Link, ...]
    schedule: ProgramSchedule = ProgramSchedule()


@dataclass(frozen=True)
class Network:
    """A scenario's lanes, connections and signals."""

    lanes: dict[str, Lane]
    lanes_of_edge: dict[str, list[Lane]]
    incoming_connections: dict[str, list[Connection]]  # by `to_lane`
    outgoing_connections: dict[str, list[Connection]]  # by `from_lane`
    signals: tuple[Signal, ...]
