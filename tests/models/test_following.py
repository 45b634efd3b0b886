import pytest
from hypothesis import given
from hypothesis import strategies as st

from trafficmbrl.models.physics.following import (
    compute_approach_speed,
    compute_braking_distance_m,
    compute_following_speed,
    compute_stopping_speed,
    compute_travel_time_s,
)

decels = st.floats(1, 10)


def test_braking_is_stepwise_and_shorter_than_the_continuous_distance():
    assert compute_braking_distance_m(13.89, 4.5) == pytest.approx(9.39 + 4.89 + 0.39)
    assert compute_braking_distance_m(4.4, 4.5) == 0


@given(gap_m=st.floats(0.01, 300), decel=decels, headway_s=st.floats(1, 3))
def test_stopping_from_the_stopping_speed_covers_exactly_the_gap(gap_m, decel, headway_s):
    speed = compute_stopping_speed(gap_m, decel, headway_s)
    assert speed * headway_s + compute_braking_distance_m(speed, decel) == pytest.approx(
        gap_m, abs=0.01
    )


def test_a_follower_one_headway_behind_keeps_the_leaders_speed():
    assert compute_following_speed(10.0, 4.5, 1.0, 10.0, 4.5) == pytest.approx(10, abs=0.01)


@given(distance_m=st.floats(0, 150), target_speed=st.floats(2, 14), decel=decels)
def test_a_slowing_vehicle_passes_the_point_at_the_target_speed(distance_m, target_speed, decel):
    speed = compute_approach_speed(distance_m, target_speed, decel)
    while distance_m - speed >= -1e-3:
        distance_m -= speed
        speed = compute_approach_speed(distance_m, target_speed, decel)
    assert speed == pytest.approx(target_speed, abs=0.01)


def test_travel_time_accelerates_and_then_cruises():
    assert compute_travel_time_s(4.0, 0.0, 2.0, 10.0) == pytest.approx(2)
    assert compute_travel_time_s(45.0, 0.0, 2.0, 10.0) == pytest.approx(5 + 2)
