"""Parses and validates CityFlow's roadnet and flow files."""

from pathlib import Path
from typing import Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.making.limits import read_text


class _Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, allow_inf_nan=False)


class Point(_Record):
    x: float
    y: float


class Lane(_Record):
    width: PositiveFloat
    max_speed: PositiveFloat


class Road(_Record):
    id: str
    start_intersection: str
    end_intersection: str
    points: list[Point] = Field(min_length=2)
    lanes: list[Lane] = Field(min_length=1)  # From the middle of the street outwards.


class LaneLink(_Record):
    start_lane_index: NonNegativeInt
    end_lane_index: NonNegativeInt


class RoadLink(_Record):
    type: Literal["go_straight", "turn_left", "turn_right"]
    start_road: str
    end_road: str
    lane_links: list[LaneLink]


class LightPhase(_Record):
    time: PositiveFloat
    available_road_links: frozenset[NonNegativeInt]


class TrafficLight(_Record):
    lightphases: list[LightPhase] = []


class Intersection(_Record):
    id: str
    point: Point
    virtual: bool
    road_links: list[RoadLink] = []
    traffic_light: TrafficLight = TrafficLight()

    @property
    def is_signal(self) -> bool:
        has_links = any(link.lane_links for link in self.road_links)
        return not self.virtual and has_links and bool(self.traffic_light.lightphases)


class Roadnet(_Record):
    intersections: list[Intersection]
    roads: list[Road]


class Vehicle(_Record):
    length: PositiveFloat
    width: PositiveFloat
    usual_pos_acc: PositiveFloat
    usual_neg_acc: PositiveFloat
    min_gap: NonNegativeFloat
    max_speed: PositiveFloat
    headway_time: PositiveFloat


class Flow(_Record):
    vehicle: Vehicle
    route: list[str] = Field(min_length=1)
    interval: float = Field(ge=0.001)  # SUMO counts time in milliseconds.
    start_time: NonNegativeFloat = 0
    end_time: float = -1  # The last possible departure; -1 for a flow that never stops.


def _parse_file[Content](path: Path, adapter: TypeAdapter[Content], kind: str) -> Content:
    try:
        return adapter.validate_json(read_text(path))
    except ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join(map(str, error["loc"]))
        cause = f"{key}: {error['msg']}" if key else error["msg"]
        raise InputError(f"{path} is not a CityFlow {kind} file. {cause}.") from None


def read_roadnet(path: Path) -> Roadnet:
    """Return the roadnet, or raise an InputError that names the first invalid intersection."""
    roadnet = _parse_file(path, TypeAdapter(Roadnet), "roadnet")
    roads = {road.id: road for road in roadnet.roads}
    for intersection in roadnet.intersections:
        if problem := _find_link_error(intersection, roads) or _find_phase_error(intersection):
            raise InputError(f"{path}: intersection '{intersection.id}' {problem}")
    return roadnet


def _find_link_error(intersection: Intersection, roads: dict[str, Road]) -> str | None:
    for link in intersection.road_links:
        for name in (link.start_road, link.end_road):
            if name not in roads:
                return f"links an unknown road '{name}'.{format_suggestion(name, roads)}"
        start, end = roads[link.start_road], roads[link.end_road]
        if not start.end_intersection == intersection.id == end.start_intersection:
            return (
                f"links '{start.id}', which ends at '{start.end_intersection}', "
                f"to '{end.id}', which starts at '{end.start_intersection}'."
            )
        for lanes in link.lane_links:
            for road, index in ((start, lanes.start_lane_index), (end, lanes.end_lane_index)):
                if index >= len(road.lanes):
                    return f"links lane {index} of '{road.id}', which has no such lane."
    return None


def _find_phase_error(intersection: Intersection) -> str | None:
    phases = intersection.traffic_light.lightphases if intersection.is_signal else []
    max_index = max((index for phase in phases for index in phase.available_road_links), default=-1)
    if max_index >= len(intersection.road_links):
        return f"has a light phase for road link {max_index}, which does not exist."
    return None


def read_flows(path: Path, roadnet: Roadnet) -> list[Flow]:
    """Return the flows, or raise an InputError that names the first invalid one."""
    flows = _parse_file(path, TypeAdapter(list[Flow]), "flow")
    roads = {road.id for road in roadnet.roads}
    for index, flow in enumerate(flows):
        if flow.end_time != -1 and flow.end_time < flow.start_time:
            raise InputError(f"{path}: flow {index} ends before it starts.")
        for name in flow.route:
            if name not in roads:
                hint = format_suggestion(name, roads)
                raise InputError(f"{path}: flow {index} uses an unknown road '{name}'.{hint}")
    return flows
