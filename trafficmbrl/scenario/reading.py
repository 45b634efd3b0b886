"""Reads the network that a running SUMO has loaded, so that SUMO alone interprets the files."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.foes import LanePair, is_crossing, read_foes
from trafficmbrl.scenario.network import (
    ONLINE_PROGRAM_ID,
    ORIGINAL_PROGRAM_PARAMETER,
    Connection,
    Lane,
    Link,
    Network,
    Program,
    ProgramSchedule,
    Signal,
    Stage,
)
from trafficmbrl.scenario.xml_files import read_xml_bytes

MAX_SIGNALS = 5000
PROGRAM_KINDS = {0: "static", 1: "rail", 2: "rail", 3: "actuated", 4: "NEMA", 5: "delay_based"}
MINOR_STATES = "m=sw"

Sumo = Any  # libsumo, traci or a traci connection
type XmlPhases = dict[tuple[str, str], list[Any]]  # `<phase>` elements, by signal and program ID


def read_network(sumo: Sumo) -> Network:
    """Return the lanes, connections and signals of the running simulation."""
    if sumo.simulation.getOption("mesosim") == "true":
        raise InputError("it sets mesosim, in which vehicles have no lanes or positions to sense")
    names = sumo.trafficlight.getIDList()
    if len(names) > MAX_SIGNALS:
        raise InputError(f"it has {len(names):,} signals, and the limit is {MAX_SIGNALS:,}")
    lanes = {name: _read_lane(sumo, name) for name in sumo.lane.getIDList()}
    lanes_of_edge: dict[str, list[Lane]] = defaultdict(list)
    incoming: dict[str, list[Connection]] = defaultdict(list)
    outgoing: dict[str, list[Connection]] = {}
    for lane in sorted(lanes.values(), key=lambda lane: lane.index):
        lanes_of_edge[lane.edge].append(lane)
        if lane.takes_vehicles and not lane.id.startswith(":"):
            outgoing[lane.id] = list(_read_connections(sumo, lane.id))
            for connection in outgoing[lane.id]:
                incoming[connection.to_lane].append(connection)

    @cache
    def read_xml_phases() -> XmlPhases:
        logics = read_elements(sumo, "tlLogic", "net-file", "additional-files")
        return {(logic.id, logic.programID): logic.phase for logic in logics}

    def read_program(signal: str, name: str) -> Program:
        return _read_program(sumo, signal, name, read_xml_phases)

    controlled_lanes = {
        lane for name in names for lane in sumo.trafficlight.getControlledLanes(name)
    }
    foes: dict[LanePair, set[LanePair]] = {}
    for network_file in filter(Path.is_file, get_option_paths(sumo, "net-file")):  # unless remote
        foes |= read_foes(sumo, network_file, controlled_lanes)
    schedules = dict(_read_schedules(sumo, read_program))
    signals = tuple(
        Signal(
            name,
            read_program(name, sumo.trafficlight.getProgram(name)),
            tuple(_read_links(sumo, name, foes)),
            schedules.get(name, ProgramSchedule()),
        )
        for name in names
    )
    return Network(lanes, dict(lanes_of_edge), dict(incoming), outgoing, signals)


def read_elements(sumo: Sumo, tag: str, *options: str) -> Iterator[Any]:
    """Yield the elements `tag` in the files of `options`, following `<include>`.

    This is for the few attributes that SUMO's API doesn't expose.
    """
    import sumolib  # imported lazily, so that a controller can be loaded and saved without SUMO

    def read_file(path: Path) -> Iterator[Any]:
        for element in sumolib.xml.parse(io.BytesIO(read_xml_bytes(path)), [tag, "include"]):
            yield from (
                read_file(path.parent / element.href) if element.name == "include" else [element]
            )

    for option in options:
        for path in get_option_paths(sumo, option):
            yield from read_file(path)


def get_option_paths(sumo: Sumo, option: str) -> list[Path]:
    """Return the files that a SUMO option lists.

    SUMO reports `a.xml, b.xml` as `DIR/a.xml,DIR/ b.xml`, with the whitespace inside the path.
    It decodes the percent escapes of a configuration file's values, but reports them undecoded.
    `DIR` may be a temporary link made by `make_loadable_path`.
    """
    config = sumo.simulation.getOption("configuration-file")
    prefix = config[: config.rfind("/") + 1]
    paths = []
    for entry in map(str.strip, sumo.simulation.getOption(option).split(",")):
        directory = prefix if entry.startswith(prefix) else ""
        if name := entry.removeprefix(directory).strip():
            path, decoded_path = (Path(directory).resolve() / n for n in (name, unquote(name)))
            paths.append(decoded_path if decoded_path.exists() else path)
    return paths


def _read_lane(sumo: Sumo, name: str) -> Lane:
    edge, _, index = name.rpartition("_")
    allowed = set(sumo.lane.getAllowed(name))
    return Lane(
        id=name,
        edge=edge,
        index=int(index),
        length_m=sumo.lane.getLength(name),
        speed_limit=sumo.lane.getMaxSpeed(name),
        takes_cars="passenger" in allowed,
        takes_vehicles=bool(allowed - {"pedestrian", "wheelchair"}),
        is_cycle_lane="bicycle" in allowed and "passenger" not in allowed,
    )


def _read_connections(sumo: Sumo, lane: str) -> Iterator[Connection]:
    for to_lane, _, _, _, internal_lane, state, direction, _ in sumo.lane.getLinks(lane):
        via = []
        while internal_lane:
            via.append(internal_lane)
            internal_lane = sumo.lane.getLinks(internal_lane)[0][4]
        yield Connection(lane, to_lane, tuple(via), state in MINOR_STATES, direction in "tT")


def _read_links(sumo: Sumo, signal: str, foes: dict[LanePair, set[LanePair]]) -> Iterator[Link]:
    for index, controlled in enumerate(sumo.trafficlight.getControlledLinks(signal)):
        for from_lane, to_lane, _ in controlled:
            connection = next(c for c in _read_connections(sumo, from_lane) if c.to_lane == to_lane)
            crossings = [lane for lane in (to_lane, from_lane) if is_crossing(lane)]
            internal_lanes = crossings or connection.via
            shape = [point for lane in internal_lanes for point in sumo.lane.getShape(lane)]
            *_, (previous_x, previous_y), (x, y) = sumo.lane.getShape(from_lane)
            ends = (x, y), sumo.lane.getShape(to_lane)[0]
            conflicting = foes.get((from_lane, to_lane))
            yield Link(
                index=index,
                connection=connection,
                crossing=crossings[0] if crossings else None,
                shape=tuple(shape or ends),
                crosses=frozenset(
                    foe for lane in connection.via for foe in sumo.lane.getInternalFoes(lane)
                ),
                gives_way_to=frozenset(() if crossings else sumo.lane.getFoes(from_lane, to_lane)),
                direction=next(
                    link[6] for link in sumo.lane.getLinks(from_lane) if link[0] == to_lane
                ),
                heading=math.atan2(y - previous_y, x - previous_x),
                foes=None if conflicting is None else frozenset(conflicting),
            )


def _read_program(
    sumo: Sumo, signal: str, name: str, read_xml_phases: Callable[[], XmlPhases]
) -> Program:
    logics = {logic.programID: logic for logic in sumo.trafficlight.getAllProgramLogics(signal)}
    if name == ONLINE_PROGRAM_ID:  # use the recorded original, or else the last program loaded
        original_id = dict(logics[name].subParameter).get(ORIGINAL_PROGRAM_PARAMETER)
        name = (
            original_id or [program for owner, program in read_xml_phases() if owner == signal][-1]
        )
    if name == "off":
        return Program(name, "off", ())
    logic = logics[name]
    kind = PROGRAM_KINDS.get(logic.type, "other")
    stages = []
    for index, phase in enumerate(logic.phases):
        stage = Stage(phase.state, phase.duration, name=phase.name, next=tuple(phase.next))
        # SUMO doesn't report NEMA's change times, and gives the duration for a missing `minDur`.
        is_ambiguous = kind in ("actuated", "delay_based") and phase.minDur == phase.maxDur > 5
        xml_phases = (
            read_xml_phases().get((signal, name)) if is_ambiguous or kind == "NEMA" else None
        )
        may_vary = phase.minDur < max(phase.duration, phase.maxDur)
        if phase.minDur > 0 and (may_vary or (xml_phases and xml_phases[index].minDur)):
            stage = replace(stage, min_duration_s=phase.minDur)
        if xml_phases and kind == "NEMA":
            yellow_s, red_s = (
                float(text or 0) for text in (xml_phases[index].yellow, xml_phases[index].red)
            )
            stage = replace(stage, state=xml_phases[index].state, yellow_s=yellow_s, red_s=red_s)
            stage = replace(stage, max_duration_s=phase.maxDur)
        stages.append(stage)
    return Program(name, kind, tuple(stages), dict(logic.subParameter))


def _read_schedules(
    sumo: Sumo, read_program: Callable[[str, str], Program]
) -> Iterator[tuple[str, ProgramSchedule]]:
    """Yield the ID and the schedule of each signal that has a WAUT, SUMO's time-of-day schedule."""
    from sumolib.miscutils import parseTime

    if all(
        len(sumo.trafficlight.getAllProgramLogics(s)) == 1 for s in sumo.trafficlight.getIDList()
    ):
        return
    now_s, end_s = sumo.simulation.getTime(), sumo.simulation.getEndTime()
    wauts = {waut.id: waut for waut in read_elements(sumo, "WAUT", "additional-files")}
    for junction in read_elements(sumo, "wautJunction", "additional-files") if wauts else ():
        waut = wauts[junction.wautID]
        start_s = parseTime(waut.getAttributeSecure("refTime", "0"))
        period_s = parseTime(waut.getAttributeSecure("period", "0"))
        switches = []
        for switch in waut.wautSwitch or ():
            time_s = start_s + parseTime(switch.time)
            time_s = now_s + (time_s - now_s) % period_s if period_s else time_s
            if time_s >= now_s and not 0 < end_s <= time_s:
                switches.append((time_s, read_program(junction.junctionID, switch.to)))
        yield junction.junctionID, ProgramSchedule(tuple(switches))
