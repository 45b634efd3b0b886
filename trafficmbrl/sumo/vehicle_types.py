"""Reads the vehicle type parameters that TraCI does not expose."""

from pathlib import Path
from typing import Any

from trafficmbrl.scenario.catalogue import list_main_input_files, read_with_includes
from trafficmbrl.scenario.xml_files import parse_xml, read_xml_bytes
from trafficmbrl.sumo.process import send_heartbeat

_CYCLING_SPEED = 20 / 3.6


def get_top_speed(types: Any, type_id: str) -> float:
    """Return the top speed in m/s. By default SUMO caps bicycles and scooters at 20 km/h."""
    is_cycle = types.getVehicleClass(type_id) in ("bicycle", "scooter")
    return float(min(types.getMaxSpeed(type_id), _CYCLING_SPEED if is_cycle else float("inf")))


def read_startup_delays_s(sumo: Any) -> dict[str, float]:
    """Return `startupDelay` by type ID, from the scenario's files that set it."""
    config, delays_s = Path(sumo.simulation.getOption("configuration-file")), {}
    for path, _ in read_with_includes(list_main_input_files(config)):
        if b"startupDelay" in read_xml_bytes(path):
            for vehicle_type in parse_xml(path).iter("vType"):
                values = (element.get("startupDelay", 0) for element in vehicle_type.iter())
                delays_s[vehicle_type.get("id", "")] = max(map(float, values))
            send_heartbeat()
    return delays_s
