"""Tests of model selection and the reported result, with real SUMO episodes and without Ray."""

import math
import shutil
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from crossroads import format_flows, write_scenario

from trafficmbrl import Settings
from trafficmbrl.cli.train import format_summary
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runs.checkpoint import Checkpoint, EpisodeSpec, EvaluationResult, State
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runs.storage import RunStorage
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.sumo.gridlock import Gridlock
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection
from trafficmbrl.sumo.windows import choose_windows, covers_scenario
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.evaluation_scheduler import EvaluationScheduler
from trafficmbrl.training.learner import PLAN, Candidate, Learner
from trafficmbrl.training.result import build_training_result
from trafficmbrl.training.sumo_hosts import SumoHosts
from trafficmbrl.training.trainer import Trainer

SHORT_EDGE = Path(__file__).parents[1] / "cases/gridlock/short_edge.sumocfg"
PEAK_BEGIN_S, PEAK_END_S = 3600, 5400


@pytest.fixture(scope="module")
def late_peak(tmp_path_factory):
    routes = "".join(
        f'<flow id="{origin}-{begin_s}" from="{origin}" to="{destination}" begin="{begin_s}" '
        f'end="{end_s}" period="{period_s}" departSpeed="max"/>'
        for begin_s, end_s, period_s in ((0, PEAK_BEGIN_S, 47), (PEAK_BEGIN_S, PEAK_END_S, 6))
        for origin, destination in (("NC", "CS"), ("EC", "CW"))
    )
    return write_scenario(tmp_path_factory.mktemp("late_peak"), routes, options={"end": 6000})


def make_scheduler(config, timeout_s=math.inf, settings=None, validation_seeds=(1,)):
    settings = settings or Settings()
    scenario_info = start_inspection(config, settings).result()
    seeds = {"validation": list(validation_seeds), "verdict": [4]}
    return EvaluationScheduler(
        SumoHosts([config]), [scenario_info], settings, seeds, timeout_s
    ), scenario_info


def run_job(scheduler, candidate, purpose):
    """Run one evaluation job to its end, and return its progress reports."""
    scheduler.submit(candidate, purpose)
    reports = []
    while scheduler.count_unfinished():
        scheduler.start(2)
        reports += filter(None, [scheduler.poll_progress()])
        time.sleep(0.02)
    return reports


def make_trainer(directory, scheduler, scenario_info, state, settings=None, minutes=None):
    """Return a trainer that has submitted its first jobs and fits no model, and its run writer."""
    model = InfluenceModel(scenario_info.regions, settings or Settings())
    checkpoint = Checkpoint(state)
    manifest = {"seeds": {"run": 0}}
    run = RunWriter.open_from_checkpoint(
        RunStorage(directory, directory), checkpoint, model, manifest
    )
    budget = Budget.from_limits(minutes, None if minutes else 1, time.monotonic())
    trainer = Trainer(run, checkpoint, model, scheduler, budget, lambda progress: None)
    trainer.selector.is_finalizing = True
    return trainer, run


def make_windowed_state(scenario_info, max_simulated_s):
    windows = choose_windows(scenario_info, max_simulated_s)
    simulated_s = sum(window.simulated_s for window in windows)
    episode_spec = EpisodeSpec(
        simulated_s, 1, 0.1, None if covers_scenario(windows) else 1, windows
    )
    return State({}, extents=[episode_spec], validation_seeds=1)


def summarize(directory, scenario_info, trainer):
    result = build_training_result(
        directory, [scenario_info], trainer.selector, 0, 0, interrupted=False
    )
    return result, list(format_summary(result))


def test_a_controller_that_fails_only_in_a_late_peak_loses_to_the_plan(
    late_peak, heuristic, tmp_path
):
    """Greens of at most 7 s suit light traffic, and have too little capacity for the peak."""
    settings = Settings(rules={"max_green_s": 7})
    scheduler, scenario_info = make_scheduler(late_peak, settings=settings)
    trainer, run = make_trainer(
        tmp_path, scheduler, scenario_info, make_windowed_state(scenario_info, 1300), settings
    )
    trainer.finish()
    initial_delays_s = [
        start_episode(EpisodeJob(late_peak, settings, 1, weights, False, 1300)).result().delay_s
        for weights in (heuristic, None)
    ]
    assert initial_delays_s[0] < initial_delays_s[1]
    result, lines = summarize(tmp_path, scenario_info, trainer)
    assert result.controller == "plan"
    complete = start_episode(EpisodeJob(late_peak, settings, 4, None)).result()
    assert result.plan_delay_s == pytest.approx(complete.delay_s, rel=0.25)
    off_peak, peak = result.scenarios[0].windows
    assert off_peak.end_s <= PEAK_BEGIN_S <= peak.start_s < peak.end_s <= PEAK_END_S
    assert load_windows(run.manifest) == [(off_peak, peak)]
    assert "estimated from 1000 of 6000 s" in lines[0]
    assert f"{peak.start_s:.0f} to {peak.end_s:.0f} s (peak" in lines[3]


def test_the_starting_policy_is_a_candidate_and_keeps_its_critic(cross, tmp_path):
    scheduler, scenario_info = make_scheduler(cross)
    state = make_windowed_state(scenario_info, math.inf)
    state.outcomes = [
        EvaluationResult(version, purpose, (), [delay_s], True, False)
        for version, purpose, delay_s in (
            (0, "validation", 90),
            (None, "validation", 80),
            (None, "verdict", 1),
        )
    ]
    trainer, _ = make_trainer(tmp_path, scheduler, scenario_info, state)
    trainer.finish()
    result, lines = summarize(tmp_path, scenario_info, trainer)
    assert result.controller == "pretrained"
    arrays = Checkpoint.load(tmp_path / "checkpoint.safetensors").arrays
    expected = Learner(np.random.default_rng(0), is_pretrained=True).weights
    np.testing.assert_equal(arrays["kept"] | arrays["kept_critic"], expected)
    assert asdict(result)["lost_to_plan"]  # to the stored 1 s
    assert lines[0].startswith("The controller was worse than the plan on the test seed.")


@pytest.mark.parametrize(("test_delay_s", "expected"), [(60, "heuristic"), (400, "plan")])
def test_a_test_loss_that_outweighs_validation_keeps_the_plan(
    cross, tmp_path, test_delay_s, expected
):
    scheduler, scenario_info = make_scheduler(cross)
    state = make_windowed_state(scenario_info, math.inf)
    state.outcomes = [
        EvaluationResult(version, purpose, (), [delay_s], True, False)
        for version, delays_s in ((None, (50, 50)), (0, (20, test_delay_s)), (-1, (70, 70)))
        for purpose, delay_s in zip(("validation", "verdict"), delays_s, strict=True)
    ]
    trainer, _ = make_trainer(tmp_path, scheduler, scenario_info, state)
    result, lines = summarize(tmp_path, scenario_info, trainer)
    assert result.controller == expected
    assert result.rejected_controller == ("heuristic" if expected == "plan" else None)
    assert "was worse than the plan on the test seed" in lines[0]


def test_a_controller_that_gridlocks_in_a_window_is_not_selected(late_peak, tmp_path):
    scheduler, scenario_info = make_scheduler(late_peak)
    state = make_windowed_state(scenario_info, 1300)
    gridlock = Gridlock("C", ("C",), PEAK_BEGIN_S, 120)
    state.outcomes = [
        EvaluationResult(version, "validation", (), [delay_s], True, False, [gridlocks])
        for version, delay_s, gridlocks in ((None, 50, []), (0, 30, []), (-1, 20, [gridlock]))
    ]
    trainer, _ = make_trainer(tmp_path, scheduler, scenario_info, state)
    assert trainer.selector.best_candidate.name == "heuristic"


def test_an_overestimated_reserve_does_not_end_learning(cross, tmp_path):
    scheduler, scenario_info = make_scheduler(cross)
    state = make_windowed_state(scenario_info, math.inf)
    state.extents = [replace(state.extents[0], cpu_s=1e6)]
    trainer, _ = make_trainer(tmp_path, scheduler, scenario_info, state, minutes=1000)
    assert trainer._compute_progress() == 1
    assert trainer._confirm_progress() < 0.01


def test_a_gridlock_is_named_and_not_called_oversaturation(tmp_path):
    config = tmp_path / "longer.sumocfg"
    shutil.copytree(SHORT_EDGE.parent, tmp_path, dirs_exist_ok=True)
    config.write_text(SHORT_EDGE.read_text().replace('"600"', '"2400"'))
    scheduler, scenario_info = make_scheduler(config)
    state = make_windowed_state(scenario_info, math.inf)
    state.outcomes = [
        EvaluationResult(version, "validation", (), [math.nan], True, False) for version in (0, -1)
    ]
    trainer, _ = make_trainer(tmp_path, scheduler, scenario_info, state)
    trainer.finish()
    result, lines = summarize(tmp_path, scenario_info, trainer)
    assert start_episode(EpisodeJob(config, Settings(), 4, None)).result().entry_wait_s > 60
    assert not result.is_oversaturated
    assert any(line.startswith("Under the plan, junction 4 ") for line in lines)


def test_the_local_models_demand_has_the_peak_of_a_windowed_recording(late_peak, heuristic):
    scenario_info = start_inspection(late_peak, Settings()).result()
    job = EpisodeJob(
        late_peak, Settings(), 1, heuristic, True, windows=choose_windows(scenario_info, 1300)
    )
    model = InfluenceModel(scenario_info.regions, Settings())
    model.add(start_episode(job).result().recording)
    counts = model.build_series(model.recordings)["arrivals"].counts
    rates_per_s = counts[0].sum(axis=(2, 3)).mean(axis=0) / Settings().decision_interval_s
    assert rates_per_s.max() == pytest.approx(2 / 6, rel=0.15)
    assert rates_per_s.min() == pytest.approx(2 / 47, rel=0.2)


def test_a_long_recording_gets_more_periods_but_a_stored_predictor_keeps_its_own(cross, heuristic):
    scenario_info = start_inspection(cross, Settings()).result()
    recording = (
        start_episode(EpisodeJob(cross, Settings(), 1, heuristic, True, 20)).result().recording
    )
    tables = {
        name: table.repeat(3600, axis=0) for name, table in recording.get_step_tables().items()
    }
    model = InfluenceModel(scenario_info.regions, Settings())
    model.add(replace(recording, is_whole=True, **tables))  # 20 hours
    assert model.build_series(model.recordings)["arrivals"].counts.shape[2] == 80
    model.predictors["arrivals"] = {
        "place_odds": np.zeros((3, 12 * scenario_info.regions[0].entry_count))
    }
    assert model.build_series(model.recordings)["arrivals"].counts.shape[2] == 12


def test_a_first_episode_that_times_out_is_repeated_at_the_peak(late_peak, heuristic, monkeypatch):
    scheduler, scenario_info = make_scheduler(late_peak, timeout_s=1e-9, validation_seeds=(1, 2, 3))
    monkeypatch.setattr(
        scheduler, "_choose_first_windows", lambda _: choose_windows(scenario_info, 6000)
    )
    (progress,) = run_job(scheduler, Candidate(0, heuristic), "validation")
    (window,) = scheduler.episode_specs[0].windows
    assert PEAK_BEGIN_S <= window.start_s < window.end_s <= PEAK_END_S
    assert (progress.recorded_episodes[0].duration_s, progress.result.is_complete) == (300, True)
    assert not progress.recorded_episodes[0].recording.is_whole


def test_demand_that_begins_late_is_recorded_from_its_first_departure(tmp_path, heuristic):
    routes = '<flow id="f" from="NC" to="CS" begin="18000" end="18300" period="10"/>'
    scheduler, _ = make_scheduler(write_scenario(tmp_path, routes, options={"end": None}))
    (progress,) = run_job(scheduler, Candidate(0, heuristic), "validation")
    (episode,) = progress.recorded_episodes
    assert (episode.duration_s, episode.vehicle_count) == (300, 30)
    assert not scheduler.is_estimating()
    assert len(episode.recording.sources) == pytest.approx(30, abs=1)


def test_an_episode_that_times_out_gives_a_lower_bound_on_its_delay(tmp_path):
    config = write_scenario(tmp_path, format_flows(end=1500), options={"end": 1500})
    scheduler, _ = make_scheduler(config, validation_seeds=(4,))
    complete = run_job(scheduler, PLAN, "validation")[-1].result
    expected = start_episode(EpisodeJob(config, Settings(), 4, None)).result()
    assert complete.delays_s == [expected.delay_s]
    scheduler.job_budget_s = 0
    partial = run_job(scheduler, PLAN, "verdict")[-1].result
    assert (complete.is_complete, partial.is_complete) == (True, False)
    assert 0.1 * complete.delays_s[0] < partial.delays_s[0] < 0.3 * complete.delays_s[0]


def test_a_resumed_run_keeps_its_seeds_and_replaces_episodes_that_cover_only_a_start(cross):
    scheduler, scenario_info = make_scheduler(cross, timeout_s=1, validation_seeds=(1, 2, 3))
    scheduler.restore(State({}, extents=[EpisodeSpec(600, 100, 0.1)], validation_seeds=1))
    assert scheduler.seeds["validation"] == [1]
    assert not scheduler.needs_new_windows(scheduler.episode_specs)
    assert not scheduler.needs_new_windows(make_windowed_state(scenario_info, 300).extents)
    assert scheduler.needs_new_windows([EpisodeSpec(300, 50, 0.1, cut_after_s=1)])


def test_an_estimate_must_beat_the_plan_by_the_margin():
    learner = Learner(np.random.default_rng(0))
    learner.record_validation(PLAN, 100)
    learner.record_validation(learner.heuristic, 97)
    assert (learner.select_best_candidate(), learner.select_best_candidate(plan_margin=0.05)) == (
        learner.heuristic,
        PLAN,
    )
