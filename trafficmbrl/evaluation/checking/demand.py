"""Counts a scenario's vehicles and turns, as SUMO's router expands and routes them."""

import re
import tempfile
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.checking.calibrators import remove_calibrators
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.jobs import ScenarioInfo
from trafficmbrl.sumo.process import SumoProcess

PEAK_S = 900
_UNROUTED = re.compile(r"(?:[Vv]ehicle|[Ff]low|[Pp]erson) '([^']*)' has no valid route")

type Turn = tuple[str, str]  # from one edge to the next


@dataclass
class DemandCounts:
    """The totals of a scenario's routed demand."""

    vehicle_count: int = 0
    person_count: int = 0
    unrouted_ids: list[str] = field(default_factory=list)
    calibrator_ids: list[str] = field(default_factory=list)  # whose vehicles are not counted
    # Vehicle counts by turn, then by the index of the PEAK_S interval of departure.
    turns: dict[Turn, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))


def count_routed_demand(config: Path, info: ScenarioInfo) -> DemandCounts:
    """Route the demand and count it, without applying the scenario's `scale`."""
    controlled = get_controlled_turns(info)
    with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
        routes = Path(directory) / "routes.xml"
        unrouted_ids, calibrator_ids = run_router(config, info, routes)
        demand = DemandCounts(unrouted_ids=unrouted_ids, calibrator_ids=calibrator_ids)
        for depart_s, edges in read_trips(routes, info.begin_s):
            demand.vehicle_count += bool(edges)
            demand.person_count += not edges
            for turn in filter(controlled.__contains__, pairwise(edges)):
                demand.turns[turn][int(depart_s // PEAK_S)] += 1
    return demand


def write_routes(config: Path, info: ScenarioInfo, routes: Path) -> None:
    """Write every vehicle of the unscaled scenario to `routes`, each with its route.

    If calibrators insert vehicles or the router fails, they are recorded from a simulation.
    """
    with suppress(InputError):
        _, calibrator_ids = run_router(config, info, routes)
        if not calibrator_ids:
            return
    arguments = config, info.begin_s + info.duration_s, routes.absolute()
    timeout_s = Settings().sumo_timeout_s
    SumoProcess("inspection:record_routes", arguments, config, timeout_s, InputError).result()


def run_router(config: Path, info: ScenarioInfo, routes: Path) -> tuple[list[str], list[str]]:
    """Write the vehicles that the input files declare to `routes`. Trips take the fastest route.

    Return the IDs of the trips that have no route, and those of the calibrators whose vehicles
    are missing from `routes`.
    """
    with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
        additional_files, calibrator_ids = [], []
        for name in filter(None, info.routing["additional-files"].split(",")):
            path, removed_ids = remove_calibrators(Path(name), Path(directory))
            additional_files.append(str(path))
            calibrator_ids += removed_ids
        inputs = info.routing | {"additional-files": ",".join(additional_files)}
        options = {
            **{name: value for name, value in inputs.items() if value},
            "begin": info.begin_s,
            "end": info.begin_s + info.duration_s,
            "output-file": routes.name,
            "alternatives-output": "NUL",
            "ignore-errors": True,
            "skip-new-routes": True,
            "ptline-routing": True,  # or vehicles with a `line` are omitted
            "aggregate-warnings": -1,
            "no-step-log": True,
        }
        warnings = run_program("duarouter", options, routes.parent, config)
    return list(dict.fromkeys(_UNROUTED.findall(warnings))), calibrator_ids


def read_trips(routes: Path, begin_s: float) -> Iterator[tuple[float, list[str]]]:
    """Yield each departure's time since `begin_s`, and its edges. A person has no edges.

    A vehicle is repeated or omitted according to the `scale` of its type, as in SUMO.
    """
    type_scales: dict[str, float] = {}
    type_counts: Counter[str] = Counter()
    for _, element in ET.iterparse(routes):
        if element.tag == "vType":
            type_scales[element.attrib["id"]] = float(element.get("scale", 1))
        elif element.tag in ("vehicle", "person"):
            depart, route = element.attrib["depart"], element.find("route")
            depart_s = float(depart) - begin_s if depart[0].isdigit() else 0
            if element.tag == "person":
                yield depart_s, []
            elif route is not None:
                type_id = element.get("type", "DEFAULT_VEHTYPE")
                scale, count = type_scales.get(type_id, 1), type_counts[type_id]
                type_counts[type_id] += 1
                for _ in range(round((count + 1) * scale) - round(count * scale)):
                    yield depart_s, route.attrib["edges"].split()
            element.clear()


def get_controlled_turns(info: ScenarioInfo) -> dict[Turn, str]:
    """Return the signal ID of each turn at a controlled signal."""
    return {(a.edge, to): r.signal for r in info.regions for a in r.approaches for to in a.exits}
