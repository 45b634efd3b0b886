"""Builds coordinated fixed-time plans by Webster's method, with SUMO's tools."""

import math
import tempfile
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.checking.demand import PEAK_S, read_trips
from trafficmbrl.evaluation.prepared_scenario import PreparedScenario
from trafficmbrl.evaluation.programs import (
    PROGRAM_ID,
    build_logic_element,
    build_phase_element,
    compute_min_greens_s,
    format_additional_file,
    select_retimable,
)
from trafficmbrl.scenario.making.build_directory import make_element
from trafficmbrl.scenario.network import Signal
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.scenario.xml_files import parse_xml
from trafficmbrl.settings import Settings

_HOUR_S = 3600
_NET, _ROUTES = "net.xml", "routes.xml"


def build_webster_programs(
    scenario: PreparedScenario, settings: Settings, parameters: Mapping[str, Any], scale: float
) -> str:
    """Return an additional file with Webster's programs.

    SUMO's tools choose the greens and offsets. Yellows and clearances are those of the plan.
    """
    info, cycle_s = scenario.info, parameters["nominal_cycle_s"]
    signals, net_file = select_retimable(info.signals), Path(info.routing["net-file"])
    with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as temp_directory:
        directory = Path(temp_directory)
        _write_net(net_file, signals, directory / _NET)
        scale *= _write_peak_hour(
            scenario.routes, info.begin_s, info.duration_s, directory / _ROUTES
        )
        greens_s = _compute_greens_s(directory, settings, parameters, scale)
        retimed = {
            s.id: _replace_greens(s, settings, greens_s[s.id]) for s in signals if s.id in greens_s
        }
        if not retimed:
            raise InputError("Webster's plan: tlsCycleAdaptation.py timed none of the signals.")
        offsets_s = {}
        if cycle_s != "own" and len(retimed) > 1:
            retimed = _equalize_cycles(retimed, settings)
            _write_net(net_file, list(retimed.values()), directory / _NET)
            logics = _run_timing_tool("tlsCoordinator.py", {"route-file": _ROUTES}, directory)
            offsets_s = {logic.attrib["id"]: logic.attrib["offset"] for logic in logics}
    return format_additional_file(
        _build_static_logic(signal, offsets_s.get(name, 0)) for name, signal in retimed.items()
    )


def _compute_greens_s(
    directory: Path, settings: Settings, parameters: Mapping[str, Any], scale: float
) -> dict[str, list[float]]:
    """Return the stage durations that tlsCycleAdaptation.py computes, by signal."""
    cycle_s = parameters["nominal_cycle_s"]
    options = {
        "route-files": _ROUTES,
        "begin": 0,
        "min-green": round(settings.rules.min_green_s),
        "saturation-headway": parameters["headway_s"] * scale,
        # Otherwise a short protected turn gets the green time that its whole lane needs.
        "green-filter-time": parameters["minor_stage_s"],
        "unified-cycle": cycle_s != "own",
    }
    if not isinstance(cycle_s, str):
        options |= {"min-cycle": cycle_s, "max-cycle": cycle_s, "restrict-cyclelength": True}
    return {
        logic.attrib["id"]: [float(phase.attrib["duration"]) for phase in logic.iter("phase")]
        for logic in _run_timing_tool("tlsCycleAdaptation.py", options, directory)
    }


def _run_timing_tool(tool: str, options: Mapping[str, Any], directory: Path) -> ET.Element:
    """Run the SUMO script `tool` in `directory`, and return the root element of its output."""
    files = {"net-file": _NET, "output-file": "logics.xml"}
    run_program(tool, {**files, **options}, directory, "Webster's plan")
    return ET.parse(directory / "logics.xml").getroot()


def _replace_greens(signal: Signal, settings: Settings, greens_s: Sequence[float]) -> Signal:
    """Return `signal` with `greens_s`, clipped to its limits, as its adjustable stage durations."""
    rules = settings.get_signal_rules(signal.id)
    rows = zip(signal.program.stages, compute_min_greens_s(signal, rules), greens_s, strict=True)
    stages = tuple(
        replace(stage, duration_s=max(min(green_s, rules.max_green_s or math.inf), min_s))
        if min_s
        else stage
        for stage, min_s, green_s in rows
    )
    return replace(signal, program=replace(signal.program, stages=stages))


def _equalize_cycles(retimed: dict[str, Signal], settings: Settings) -> dict[str, Signal]:
    """Extend the longest greens until all signals have the same cycle length.

    Restoring the plan's transitions makes the cycle lengths differ.
    """
    cycles_s = {
        name: sum(s.duration_s for s in signal.program.stages) for name, signal in retimed.items()
    }
    common_s, equalized = max(cycles_s.values()), {}
    for name, signal in retimed.items():
        greens_s = [stage.duration_s for stage in signal.program.stages]
        for index in sorted(range(len(greens_s)), key=greens_s.__getitem__, reverse=True):
            greens_s[index] += common_s - sum(greens_s)
            equalized[name] = _replace_greens(signal, settings, greens_s)
            greens_s = [stage.duration_s for stage in equalized[name].program.stages]
    return equalized


def _write_net(net_file: Path, signals: Sequence[Signal], path: Path) -> None:
    """Write a copy of `net_file` with one program per signal: the tools read no other source."""
    logics, root = (
        {signal.id: _build_static_logic(signal, 0) for signal in signals},
        parse_xml(net_file),
    )
    indices = _renumber_links(root)
    for logic in root.findall("tlLogic"):
        replacement = deepcopy(logics.setdefault(logic.attrib["id"], deepcopy(logic)))
        for phase in replacement.iter("phase"):
            phase.set(
                "state",
                "".join(phase.attrib["state"][k] for k in indices[replacement.attrib["id"]]),
            )
        logic.attrib, logic[:] = {**replacement.attrib, "programID": PROGRAM_ID}, list(replacement)
    ET.ElementTree(root).write(path, "utf-8")


def _renumber_links(net: ET.Element) -> dict[str, list[int]]:
    """Renumber the links of `net` in place, and return their previous indices by signal.

    tlsCycleAdaptation.py maps a state's nth character to the nth connection, and treats consecutive
    connections from one edge as an approach. It loses the last approach if crossings follow it.
    """
    approaches: dict[tuple[str, str], list[ET.Element]] = defaultdict(list)
    links = (link for link in net.findall("connection") if link.get("tl"))
    for link in sorted(links, key=lambda link: int(link.attrib["linkIndex"])):
        if ":" in (link.attrib["from"][0], link.attrib["to"][0]):
            del link.attrib["tl"]
        else:
            approaches[link.attrib["tl"], link.attrib["from"]].append(link)
    indices: dict[str, list[int]] = defaultdict(list)
    for (signal, _), approach_links in approaches.items():
        for link in approach_links:
            indices[signal].append(int(link.attrib["linkIndex"]))
            link.set("linkIndex", str(len(indices[signal]) - 1))
    return indices


def _write_peak_hour(routes: Path, begin_s: float, duration_s: float, path: Path) -> float:
    """Write the peak hour's trips to `path`, spread over one hour as the tool expects.

    Return the factor that converts their flow to the actual flow.
    """
    trips = [
        (int(depart_s // PEAK_S), edges) for depart_s, edges in read_trips(routes, begin_s) if edges
    ]
    counts, quarter_count = Counter(quarter for quarter, _ in trips), _HOUR_S // PEAK_S
    first_quarter = max(
        sorted(counts), key=lambda q: sum(counts[q + i] for i in range(quarter_count)), default=0
    )
    peak = [
        edges
        for quarter, edges in trips
        if first_quarter <= quarter < first_quarter + quarter_count
    ]
    vehicles = (
        make_element(
            "vehicle",
            {"id": index, "depart": (_HOUR_S - 1) * (index + 1) / len(peak)},
            make_element("route", {"edges": " ".join(edges)}),
        )
        for index, edges in enumerate(peak)
    )
    ET.indent(root := make_element("routes", {}, *vehicles))
    ET.ElementTree(root).write(path, "utf-8")
    return _HOUR_S / min(duration_s - first_quarter * PEAK_S, _HOUR_S)


def _build_static_logic(signal: Signal, offset: object) -> ET.Element:
    return build_logic_element(
        signal, "static", [build_phase_element(stage) for stage in signal.program.stages], offset
    )
