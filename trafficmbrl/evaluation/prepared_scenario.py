"""Prepares a scenario for evaluation: its signals, routed demand and busiest corridor."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path

from trafficmbrl.evaluation.checking.demand import (
    Turn,
    get_controlled_turns,
    read_trips,
    write_routes,
)
from trafficmbrl.results.evaluation import CorridorSignal, NetworkGeometry
from trafficmbrl.scenario.xml_files import read_sumolib_network
from trafficmbrl.sumo.jobs import ScenarioInfo
from trafficmbrl.sumo.measuring.records import ReplayWindow

_REPLAY_DURATION_S = 240
_QUEUE_BUILDUP_S = 300  # queues build for a while after the demand peaks
_MAX_CORRIDOR_SIGNALS = 12
_MIN_CORRIDOR_FRACTION = 0.15  # of the flow on the corridor's busiest turn


@dataclass(frozen=True)
class PreparedScenario:
    """A scenario that has been inspected and routed."""

    name: str
    config: Path
    digest: str  # of every input file, and of the settings under which it was inspected
    info: ScenarioInfo
    routes: Path  # a route file with every trip
    replay_window: ReplayWindow
    geometry: NetworkGeometry  # without replays
    modification_times: dict[Path, int] = field(default_factory=dict)  # read before `digest`


def prepare_scenario(
    name: str, config: Path, digest: str, info: ScenarioInfo, routes: Path
) -> PreparedScenario:
    """Write the routed demand to `routes`, and choose the replay window and the corridor."""
    write_routes(config, info, routes)
    flows: Counter[Turn] = Counter()
    departures: Counter[int] = Counter()
    for depart_s, edges in read_trips(routes, info.begin_s):
        flows.update(pairwise(edges))
        departures[int(depart_s // _QUEUE_BUILDUP_S)] += 1
    peak_s = (max(departures, key=departures.__getitem__, default=0) + 1) * _QUEUE_BUILDUP_S
    replay_start_s = max(min(peak_s, math.floor(info.duration_s) - _REPLAY_DURATION_S - 1), 0)
    replay_duration_s = int(min(_REPLAY_DURATION_S, info.duration_s - replay_start_s))

    net = read_sumolib_network(
        Path(info.routing["net-file"]), withInternal=True, withFoes=False, withConnections=False
    )
    signal_by_turn = get_controlled_turns(info)
    path = _find_busiest_path(flows, signal_by_turn)
    starts_m, ends_m, position_m = {}, {}, 0.0
    edges_on_path = [net.getEdge(edge) for edge in path]
    for edge, next_edge in zip_longest(edges_on_path, edges_on_path[1:]):
        starts_m[edge.getID()] = position_m
        position_m += edge.getLength()
        ends_m[edge.getID()] = position_m
        position_m += math.dist(edge.getShape()[-1], next_edge.getShape()[0]) if next_edge else 0
    links: dict[Turn, list[int]] = {}
    for region in info.regions:
        for movement in region.movements:
            turn = movement.from_lane.rpartition("_")[0], movement.exit
            links.setdefault(turn, []).extend(movement.links)
    geometry = NetworkGeometry(
        scenario=name,
        config=config.name,
        duration_s=info.duration_s,
        left_alone=info.left_alone,
        roads=[(e.getLaneNumber(), [p[:2] for p in e.getShape()]) for e in net.getEdges()],
        stop_lines={s.id: [(k.index, *k.shape[0][:2]) for k in s.links] for s in info.signals},
        phases={r.signal: [phase.state for phase in r.phases] for r in info.regions},
        corridor_m=position_m,
        corridor=[
            CorridorSignal(signal_by_turn[turn], ends_m[turn[0]], links[turn])
            for turn in pairwise(path)
            if turn in signal_by_turn
        ],
        replay_start_s=replay_start_s,
        replay_duration_s=replay_duration_s,
    )
    return PreparedScenario(
        name,
        config,
        digest,
        info,
        routes,
        ReplayWindow(replay_start_s, replay_duration_s, starts_m),
        geometry,
    )


def _find_busiest_path(flows: Counter[Turn], signal_by_turn: dict[Turn, str]) -> list[str]:
    """Return the edges of the main flow upstream and downstream of the busiest signalised turn."""
    ranked = [turn for turn, _ in flows.most_common()]
    first = next((turn for turn in ranked if turn in signal_by_turn), None)
    if not first:
        return []
    busy = [
        turn for turn in reversed(ranked) if flows[turn] >= _MIN_CORRIDOR_FRACTION * flows[first]
    ]
    successors, predecessors = dict(busy), {end: start for start, end in busy}
    path = list(first)
    while sum(turn in signal_by_turn for turn in pairwise(path)) < _MAX_CORRIDOR_SIGNALS:
        length = len(path)
        if (edge := successors.get(path[-1])) and edge not in path:
            path.append(edge)
        if (edge := predecessors.get(path[0])) and edge not in path:
            path.insert(0, edge)
        if len(path) == length:
            break
    return path
