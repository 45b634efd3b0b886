"""Test the detection of stop line crossings."""

import numpy as np
import pytest

from trafficmbrl.control.stop_line_crossings import StopLineCrossingDetector
from trafficmbrl.signals.sensing import DETECTION


def observe_vehicle(detector, distance_m):
    """Return the crossings, given a vehicle on movement 3 of region 1, or no vehicle for None."""
    rows = np.zeros(0 if distance_m is None else 1, DETECTION)
    rows["region"], rows["movement"], rows["distance_m"] = 1, 3, distance_m or 0
    return detector.detect_crossings([("car", 1, 0)] * len(rows), rows, reach_m=60).tolist()


@pytest.mark.parametrize(
    ("first_m", "second_m", "expected"),
    [(10, -2, [[1, 3]]), (10, None, [[1, 3]]), (10, 1, []), (100, None, []), (59, 61, [])],
    ids=["into the junction", "through it", "still waiting", "turned off", "onto a longer lane"],
)
def test_a_vehicle_crosses_if_it_was_near_the_stop_line_and_is_no_longer_upstream(
    first_m, second_m, expected
):
    detector = StopLineCrossingDetector()
    assert [observe_vehicle(detector, first_m), observe_vehicle(detector, second_m)] == [
        [],
        expected,
    ]
