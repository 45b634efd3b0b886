"""The choice of windows from the demand, and the delay that they estimate."""

from types import SimpleNamespace

import numpy as np
import pytest
from crossroads import write_scenario
from hypothesis import given, settings
from hypothesis import strategies as st

from trafficmbrl import Settings
from trafficmbrl.scenario.departures import DemandProfile
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection
from trafficmbrl.sumo.simulation import DelayMeter, Simulation
from trafficmbrl.sumo.windows import (
    MIN_SIMULATED_S,
    Window,
    WindowResult,
    choose_windows,
    choose_windows_by_cost,
    covers_scenario,
    estimate_cpu_s,
    estimate_delay_s,
)

HOUR_S = 3600


def build_scenario_info(periods, begin_s=0.0, signal_count=1):
    """Return a stub `ScenarioInfo`. Each period is its minutes and its vehicles per minute."""
    counts = tuple(float(rate) for minutes, rate in periods for _ in range(minutes))
    return SimpleNamespace(
        regions=[None] * signal_count,
        begin_s=begin_s,
        duration_s=60.0 * len(counts),
        demand=DemandProfile(60, counts, is_seekable=True),
    )


def simulate_window(config, output_directory, window):
    simulation = Simulation(config, 1, output_directory, window=window)
    delay_meter = DelayMeter(simulation)
    simulation.run(after_step=[delay_meter.record_step])
    return delay_meter.build_result(simulation.close_and_read_trips())


def test_both_peaks_of_a_day_get_a_window_weighted_by_their_vehicles():
    day = build_scenario_info([(420, 1), (60, 40), (540, 10), (120, 50), (300, 1)])
    *off_peak, morning, evening = choose_windows(day, 6000)
    assert 7 * HOUR_S <= morning.start_s < morning.end_s <= 8 * HOUR_S
    assert 17 * HOUR_S <= evening.start_s < evening.end_s <= 19 * HOUR_S
    assert (morning.weight, evening.weight) == pytest.approx((2400 / 14_520, 6000 / 14_520), 0.05)
    assert off_peak
    assert all(8 * HOUR_S < window.start_s < 17 * HOUR_S for window in off_peak)
    assert all(window.warm_up_s >= 100 for window in (*off_peak, morning, evening))
    (shortest,) = choose_windows(day, 0)
    assert 17 * HOUR_S < shortest.start_s < 19 * HOUR_S


def test_demand_that_fits_is_covered_from_its_first_departure():
    assert choose_windows(build_scenario_info([(60, 5)], begin_s=100), HOUR_S) == (
        Window(100, 3700),
    )
    late = choose_windows(build_scenario_info([(300, 0), (60, 5)]), HOUR_S)
    assert late == (Window(5 * HOUR_S, 6 * HOUR_S),)
    assert covers_scenario(late)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(1, 200), st.sampled_from([0, 1, 3, 20, 24, 60])),
        min_size=1,
        max_size=8,
    ),
    st.integers(0, 20_000),
    st.sampled_from([1, 100]),
)
def test_windows_fit_the_budget_and_include_the_highest_demand(periods, budget_s, signal_count):
    info = build_scenario_info(periods, signal_count=signal_count)
    windows = choose_windows(info, budget_s)
    assert sum(window.simulated_s for window in windows) <= max(budget_s, MIN_SIMULATED_S)
    assert sum(window.weight for window in windows) == pytest.approx(1)
    in_order = sorted(windows, key=lambda window: window.start_s)
    for window, next_start_s in zip(
        in_order, [window.start_s for window in in_order[1:]] + [info.duration_s], strict=True
    ):
        assert 0 <= window.warm_up_s <= window.start_s < window.end_s <= next_start_s
    counts = np.array(info.demand.vehicle_counts)
    sustained_rate = max((rate for minutes, rate in periods if minutes >= 15), default=0)
    rates = [counts[int(w.start_s // 60) : int(np.ceil(w.end_s / 60))].max() for w in windows]
    assert max(rates) >= 0.8 * sustained_rate
    cheapest_s = estimate_cpu_s(info, choose_windows(info, 0))
    assert estimate_cpu_s(info, choose_windows_by_cost(info, 1)) <= max(1, cheapest_s)


@pytest.mark.parametrize("capacity_per_s", [0.5, 0.8])
def test_a_growing_queue_is_extrapolated_over_its_peak_and_recovery(capacity_per_s):
    """The reference is a fluid queue, simulated second by second."""
    info = build_scenario_info([(240, 6), (120, 60), (240, 6)])
    rates_per_s = np.repeat(info.demand.vehicle_counts, 60) / 60

    def compute_queues(start_s, end_s):
        excess = np.cumsum(rates_per_s[int(start_s) : int(end_s)] - capacity_per_s)
        return excess - np.minimum.accumulate(excess.clip(max=0))

    def measure_window(window):
        queues = compute_queues(window.start_s - window.warm_up_s, window.end_s)
        queues = queues[int(window.warm_up_s) :]
        vehicle_count = round(rates_per_s[int(window.start_s) : int(window.end_s)].sum())
        return WindowResult(vehicle_count, queues.sum(), queues[len(queues) // 2 :].sum(), 0)

    windows = choose_windows(info, 2400)
    expected_s = compute_queues(0, info.duration_s).sum() / rates_per_s.sum()
    estimate_s = estimate_delay_s(windows, list(map(measure_window, windows)))
    assert estimate_s == pytest.approx(expected_s, rel=0.1)


def test_adjacent_windows_sum_to_the_whole_episode(tmp_path):
    """The side road is oversaturated, so vehicles are waiting to depart at the boundary."""
    config = write_scenario(tmp_path, '<flow id="f" from="lane" to="CE" begin="0" period="1.5"/>')
    first = simulate_window(config, tmp_path, Window(0, 300))
    second = simulate_window(config, tmp_path, Window(300, 600, warm_up_s=300))
    complete = simulate_window(config, tmp_path, None)
    episode = start_episode(EpisodeJob(config, Settings(), 1, None)).result()
    assert complete.total_delay_s / complete.vehicle_count == pytest.approx(episode.delay_s)
    assert first.vehicle_count + second.vehicle_count == pytest.approx(
        complete.vehicle_count, abs=1
    )
    assert first.total_delay_s + second.total_delay_s == pytest.approx(
        complete.total_delay_s, 0.005
    )
    assert complete.second_half_delay_s == pytest.approx(second.total_delay_s)


@pytest.mark.parametrize("begin", ['begin="0"', ""])
def test_a_window_has_the_demand_that_the_scenario_has_at_that_time(tmp_path, begin):
    """Without `begin`, SUMO would fit all of the flow's vehicles after a later `--begin`."""
    routes = f'<flow id="f" from="NC" to="CS" {begin} end="3000" number="300"/>'
    config = write_scenario(tmp_path, routes, options={"end": 3000})
    (window,) = choose_windows(start_inspection(config, Settings()).result(), 600)
    result = simulate_window(config, tmp_path, window)
    assert window.start_s > 1000
    assert result.vehicle_count == pytest.approx((window.end_s - window.start_s) / 10, abs=1)


def test_a_network_that_is_still_filling_is_not_taken_for_a_growing_queue():
    windows = choose_windows(build_scenario_info([(60, 240)], signal_count=100), MIN_SIMULATED_S)
    assert estimate_delay_s(windows, [WindowResult(800, 24_000, 14_500, 0)]) == 30
