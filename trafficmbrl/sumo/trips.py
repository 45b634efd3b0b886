"""Reads SUMO's trip output into arrays."""

import xml.etree.ElementTree as ET
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trafficmbrl.sumo.process import send_heartbeat

TRIPS_FILE = "trafficmbrl-trips.xml"
_FIELDS = (
    "depart",
    "timeLoss",
    "departDelay",
    "duration",
    "arrival",
    "waitingTime",
    "waitingCount",
)
_EMISSIONS = ("fuel_abs", "CO2_abs")  # in milligrams


class Trips(NamedTuple):
    """The trips of all vehicles due to depart, including unfinished and never inserted ones."""

    ids: list[str]
    types: list[str]
    vehicles: np.ndarray  # [vehicles] records with SUMO's attribute names
    pedestrian_delays_s: np.ndarray

    @property
    def delays_s(self) -> np.ndarray:
        """The time loss plus the wait to depart, as a vehicle never inserted has no time loss."""
        return self.vehicles["timeLoss"] + self.vehicles["departDelay"]


def read_trips(path: Path) -> Trips:
    """Parse a tripinfo file, which also holds the personinfo elements."""
    ids, types, rows, walk_delays_s = [], [], [], []
    for _, trip in ET.iterparse(path):
        if trip.tag == "tripinfo":
            element = trip.find("emissions")
            emissions = (0 if element is None else element.attrib[name] for name in _EMISSIONS)
            rows.append((*(trip.attrib[name] for name in _FIELDS), *emissions))
            ids.append(trip.attrib["id"])
            types.append(trip.attrib["vType"])
        elif trip.tag == "personinfo":
            if walks := [w for w in trip.iter("walk") if float(w.attrib["depart"]) >= 0]:
                # An unfinished walk may have no time loss yet, but its waiting counts.
                losses = (
                    max(float(w.get(n, 0)) for n in ("timeLoss", "waitingTime")) for w in walks
                )
                walk_delays_s.append(sum(losses))
        else:
            continue
        trip.clear()
        send_heartbeat()
    vehicles = np.array(rows, [(name, "f8") for name in (*_FIELDS, *_EMISSIONS)])
    return Trips(ids, types, vehicles, np.array(walk_delays_s))


def compute_mean(values: np.ndarray) -> float:
    """Return the mean of `values`, or 0 if it is empty."""
    return float(values.mean()) if len(values) else 0.0
