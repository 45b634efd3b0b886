"""Shifts that put an obstacle on a lane. Vehicles pass it if the road has another lane."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.evaluation.checking.demand import get_controlled_turns
from trafficmbrl.scenario.making.build_directory import make_element
from trafficmbrl.transfer.shifts.base import Seconds, TemporaryShift
from trafficmbrl.transfer.shifts.draft import Draft

_LANE_CHANGE_MARGIN_M = 20  # before and after an obstacle, for changing lane

_Length = Annotated[float, Field(ge=1, le=1000)]


class StalledVehicle(TemporaryShift):
    """A vehicle stopped mid-lane, by default on the busiest road that ends at a signal."""

    lane: str | None = None
    length_m: _Length = 5
    for_s: Annotated[float, Field(gt=0)] | None = 300
    min_lane_count: ClassVar[int] = 1

    def apply(self, draft: Draft) -> None:
        lane = self._get_named_lane(draft) if self.lane else self._find_busiest_lane(draft)
        if lane.getID() in _get_obstructed_lanes(draft):
            raise InputError(f"lane {lane.getID()} is given two obstacles.")
        from_s, until_s = self.get_window_s(draft)
        name = f"obstacle{len(draft.added_vehicles)}"
        front_m = (lane.getLength() + self.length_m) / 2
        # This class may use any lane.
        type_attributes = {"id": name, "vClass": "ignoring", "length": self.length_m, "speedDev": 0}
        draft.prelude.append(make_element("vType", type_attributes))
        departure = {"departLane": lane.getIndex(), "departPos": front_m, "departSpeed": 0}
        draft.added_vehicles.append(
            make_element(
                "vehicle",
                {"id": name, "type": name, "depart": from_s, **departure, "arrivalPos": front_m},
                make_element("route", {"edges": lane.getEdge().getID()}),
                make_element("stop", {"lane": lane.getID(), "endPos": front_m, "until": until_s}),
            )
        )

    def _get_named_lane(self, draft: Draft) -> Any:
        lanes = {
            lane.getID(): lane for edge in draft.network.getEdges() for lane in edge.getLanes()
        }
        if self.lane not in lanes:
            hint = format_suggestion(str(self.lane), lanes)
            raise InputError(f"{draft.config} has no lane '{self.lane}'.{hint}")
        if (length_m := lanes[self.lane].getLength()) < self.length_m:
            raise InputError(f"lane {self.lane} is {length_m:g} m long, which is under length_m.")
        return lanes[self.lane]

    def _find_busiest_lane(self, draft: Draft) -> Any:
        vehicle_counts = draft.count_vehicles_by_edge()
        approaches = {edge for edge, _ in get_controlled_turns(draft.info)}
        min_length_m = self.length_m + 2 * _LANE_CHANGE_MARGIN_M
        for lane in _get_obstructed_lanes(draft):
            del vehicle_counts[lane.rpartition("_")[0]]
        for name in sorted(
            vehicle_counts, key=lambda name: (name not in approaches, -vehicle_counts[name], name)
        ):
            edge = draft.network.getEdge(name)
            lanes = [lane for lane in edge.getLanes() if lane.allows("passenger")]
            if len(lanes) >= self.min_lane_count and edge.getLength() >= min_length_m:
                return lanes[0]
        raise InputError(
            f"no road of {draft.config} that is used has {self.min_lane_count} or more lanes for "
            f"{min_length_m:g} m. Give a lane, or a shorter length_m."
        )


def _get_obstructed_lanes(draft: Draft) -> list[str]:
    return [
        stop.attrib["lane"] for vehicle in draft.added_vehicles for stop in vehicle.iter("stop")
    ]


class ClosedLane(StalledVehicle):
    """A lane closure, by default for the whole scenario and on a road with a second lane."""

    length_m: _Length = 40
    from_s: Seconds | None = 0
    for_s: Annotated[float, Field(gt=0)] | None = None
    min_lane_count: ClassVar[int] = 2
