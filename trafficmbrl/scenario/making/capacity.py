"""Finds by simulation a rate of random trips that a network carries without jamming."""

import warnings
import xml.etree.ElementTree as ET
from pathlib import Path

from trafficmbrl.scenario.making.build_directory import NETWORK, BuildDirectory
from trafficmbrl.scenario.making.demand import Timeline, write_random_routes

_HEADROOM = 1.25  # A rate is tested this much higher, so that other seeds flow too.
_BACKOFF_FACTOR, _MAX_TRIAL_COUNT = 0.75, 10
_MAX_STOPPED_S = 300
_MAX_MEAN_DEPART_DELAY_S = 5
_ROUTES, _STATISTICS = "trial.rou.xml", "trial.statistics.xml"


def limit_to_capacity(build: BuildDirectory, rate_per_h: float, source: Path) -> float:
    """Return `rate_per_h`, reduced in steps until an hour of it flows under the network's plans."""
    timeline = Timeline()
    write_random_routes(build, _ROUTES, [_HEADROOM * rate_per_h], timeline, source)
    for trial_index in range(_MAX_TRIAL_COUNT):
        scale = _BACKOFF_FACTOR**trial_index
        if _is_flowing(build, scale, timeline.duration_s, source):
            break
    else:
        warnings.warn(
            f"{source}: the network jams even at {scale * rate_per_h:,.0f} vehicles an hour, the "
            "lowest demand that was tried. Its junctions probably need editing in netedit.",
            stacklevel=1,
        )
    return scale * rate_per_h


def _is_flowing(build: BuildDirectory, scale: float, duration_s: int, source: Path) -> bool:
    """Simulate the share `scale` of the trial's trips, and return whether none got stuck."""
    options = {
        "net-file": NETWORK,
        "route-files": _ROUTES,
        "scale": scale,
        "end": duration_s,
        "time-to-teleport": _MAX_STOPPED_S,
        "max-num-teleports": 0,  # The first stuck vehicle ends the simulation.
        "collision.action": "warn",  # By default a collision would count as a teleport.
        "duration-log.statistics": True,
        "statistic-output": _STATISTICS,
        "no-step-log": True,
        "no-warnings": True,
    }
    build.run("sumo", options, source)
    statistics = {entry.tag: entry.attrib for entry in ET.parse(build.path / _STATISTICS).getroot()}
    depart_delay_s = float(statistics["vehicleTripStatistics"]["departDelay"])
    return statistics["teleports"]["total"] == "0" and depart_delay_s <= _MAX_MEAN_DEPART_DELAY_S
