"""Reads which connections conflict at each signalised junction.

SUMO's interface gives only an approximation, so this reads the network file's own matrices.
"""

import io
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trafficmbrl.scenario.xml_files import read_xml_bytes

type LanePair = tuple[str, str]  # a connection's lanes before and after the junction


def read_foes(sumo: Any, network_file: Path, lanes: set[str]) -> dict[LanePair, set[LanePair]]:
    """Return the foes of each connection, at the junctions that any of `lanes` leads into."""
    foes = {}
    with io.BytesIO(read_xml_bytes(network_file)) as file:
        for _, element in ET.iterparse(file):
            if element.tag == "junction" and element.get("type") != "internal":
                incoming = element.get("incLanes", "").split()
                if not lanes.isdisjoint(incoming):
                    connections = list(_list_requests(sumo, incoming))
                    for connection, request in zip(
                        connections, element.iter("request"), strict=False
                    ):
                        bits = zip(connections, reversed(request.attrib["foes"]), strict=False)
                        foes[connection] = {foe for foe, bit in bits if bit == "1"}
            if element.tag != "request":
                element.clear()
    return foes


def is_crossing(lane: str) -> bool:
    """SUMO names a crossing's lane `:JUNCTION_cN_0`."""
    return lane.startswith(":") and lane.rsplit("_", 2)[1].startswith("c")


def _list_requests(sumo: Any, incoming: list[str]) -> Iterator[LanePair]:
    """Yield a junction's connections in the order of its matrix, which omits walking areas."""
    for lane in incoming:
        for to_lane, *_ in sumo.lane.getLinks(lane):
            if is_crossing(to_lane) or ":" not in (lane[0], to_lane[0]):
                yield lane, to_lane
