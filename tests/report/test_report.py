"""Tests of the HTML pages, in a real browser."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from crossroads import PLAN
from playwright.sync_api import expect

import trafficmbrl
from trafficmbrl import Controller, Settings
from trafficmbrl.evaluation import evaluate as evaluating
from trafficmbrl.evaluation.controller_specs import BASELINES
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.report.evaluation_page import render_evaluation_page
from trafficmbrl.report.fidelity_page import render_fidelity_page
from trafficmbrl.results.evaluation import (
    Calibration,
    DesignChange,
    Estimate,
    Fidelity,
    LearningCurve,
    RegionFidelity,
    TrafficMetrics,
)
from trafficmbrl.sumo.gridlock import Gridlock

INJECTION_PAYLOAD = "</script><img src=x onerror=\"document.title='run'\"><!--'&amp;{{7*7}}"
CURVE = LearningCurve("ours", [(1.0, 3.0), (2.0, 2.5)], [(1.0, 20.0), (2.0, 15.0)], 30.0)


@pytest.fixture(scope="module")
def real_report(cross, tmp_path_factory):
    """Return the HTML of a real evaluation's report, its `Evaluation` and its geometry."""
    directory, captured = tmp_path_factory.mktemp("report"), []
    Controller(initialize_weights(np.random.default_rng(0)), Settings()).save(directory / "ours")

    def capture_arguments(*arguments):
        captured.extend(arguments)
        return render_evaluation_page(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluating, "render_evaluation_page", capture_arguments)
        trafficmbrl.evaluate(
            cross, directory / "out", runs=directory / "ours", baselines=[], seeds=[1, 2], workers=1
        )
    return (directory / "out" / "report.html").read_text("utf-8"), captured[0], captured[1][0]


@pytest.fixture
def evaluation(real_report):
    return real_report[1]


@pytest.fixture
def geometry(real_report):
    return real_report[2]


def replace_results(evaluation, results, **changes):
    return replace(evaluation, cases=[replace(evaluation.cases[0], outcomes=results, **changes)])


def get_run_and_plan(evaluation):
    by_name = {result.controller: result for result in evaluation.cases[0].outcomes}
    return by_name["ours"], by_name["plan"]


def mark_failed(result, cause="SUMO crashed."):
    empty_fields = {"measures": {}, "changes": {}, "signals": [], "movements": [], "queues": []}
    return replace(result, seeds=[], failures={1: cause, 2: cause}, lead_s=None, **empty_fields)


def capture_canvases(page):
    return page.locator("canvas").evaluate_all("all => all.map(canvas => canvas.toDataURL())")


def test_a_real_report_starts_with_its_summary_and_draws_everything(
    open_page, real_report, evaluation
):
    page = open_page(real_report[0])
    assert page.locator("section").first.locator(".verdict p").all_inner_texts() == (
        evaluation.cases[0].verdict
    )
    delays = page.locator("#measures tbody tr").first.locator("b").all_inner_texts()
    assert delays == [
        f"{o.measures['delay_s'].mean:.1f}" for o in get_run_and_plan(evaluation)[::-1]
    ]
    for container in page.locator("[data-draw]").all():
        assert container.locator("svg[role=img], canvas").count()
    assert page.locator(".trajectories").first.get_attribute("d").count("M") > 10
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


def test_timelines_number_phases_as_check_does(open_page, real_report, cross):
    (signal,) = trafficmbrl.check(cross).signals
    figure = open_page(real_report[0]).locator("#phases figure", has_text="plan")
    titles = set(figure.locator("title").all_text_contents())
    durations_s = dict(PLAN)
    for number, phase in enumerate(signal.phases):
        assert f"Phase {number}, {durations_s[phase.state]} s" in titles


def test_the_report_states_sensors_teleports_gridlocks_and_a_kept_plan(
    open_page, evaluation, geometry
):
    run, plan = get_run_and_plan(evaluation)
    sensors = {"kind": "loops", "dead_share": 0.1}
    loops = replace(run, sensing=run.sensing | {"sensors": sensors, "decision_interval_s": 5})
    gridlocks = {2: [Gridlock("J7", ("J7",), 60, 300)]}
    results = [
        run,
        replace(loops, controller="loops"),
        replace(run, controller="kept", policy="plan", sensing={}, gridlocks=gridlocks),
        plan,
    ]
    page = open_page(render_evaluation_page(replace_results(evaluation, results), [geometry], []))
    sensing = page.inner_text("#sensors")
    assert "ours\tEvery vehicle within 200 m\t2 s" in sensing
    assert "loops\tStop-bar and advance loops within 80 m; dead_share = 0.1\t5 s" in sensing
    assert "kept\tA run that kept the plan" in page.inner_text("#controllers")
    assert "Teleports were off" in page.inner_text("#verdict")
    assert "kept, seed 2\tjunction J7 was gridlocked for 5 min" in page.inner_text("#measures")


def test_the_replay_plays_pauses_scrubs_zooms_and_pans(open_page, real_report):
    page = open_page(real_report[0])
    clock, snapshots = page.locator("#replay output"), [capture_canvases(page)]
    assert snapshots[0][0] != snapshots[0][1]

    def did_both_sides_change():
        snapshots.append(capture_canvases(page))
        return all(now != before for now, before in zip(*snapshots[-2:], strict=True))

    start = clock.inner_text()
    page.get_by_role("button", name="Play").click()
    expect(clock).not_to_have_text(start)
    page.get_by_role("button", name="Pause").click()
    assert did_both_sides_change()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert capture_canvases(page) == snapshots[-1]
    page.get_by_role("slider").fill("0")
    assert did_both_sides_change()
    expect(clock).to_have_text(start)
    page.get_by_role("button", name="Zoom in").click()
    assert did_both_sides_change()
    canvas = page.locator("canvas").first
    canvas.drag_to(canvas, target_position={"x": 100, "y": 100})
    assert did_both_sides_change()


def test_the_browser_unpacks_the_recorded_positions(open_page, real_report, geometry):
    tracks = open_page(real_report[0]).evaluate(
        """async () => {
          const replay = DATA.scenes[0].replays.find((item) => item.controller === "plan");
          return (await getTracks(replay.map)).map((track) => track.map((column) => [...column]));
        }"""
    )
    trajectories, corner = (
        geometry.replays["plan"].trajectories,
        np.vstack([s for _, s in geometry.roads]).min(axis=0),
    )
    expected = np.array(
        [trajectories["second"], trajectories["x"] - corner[0], trajectories["y"] - corner[1]]
    )
    order = np.lexsort((trajectories["second"], trajectories["vehicle"]))
    np.testing.assert_allclose(np.hstack(tracks), expected[:, order], atol=0.126)
    assert len(tracks) == len(set(trajectories["vehicle"]))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (Estimate(2, -1, 5), "+2.0 not significant"),
        (Estimate(2, 1, 3), "+2.0 worse"),
        (Estimate(-2, -3, -1), "\N{MINUS SIGN}2.0 better"),
        (Estimate(2, None, None), "+2.0 one seed"),
    ],
)
def test_a_difference_is_labelled_by_sign_and_significance(
    open_page, evaluation, geometry, change, expected
):
    run, plan = get_run_and_plan(evaluation)
    turns = [replace(location, change_s=change) for location in run.movements]
    run = replace(run, changes={"delay_s": change}, movements=turns)
    page = open_page(
        render_evaluation_page(replace_results(evaluation, [run, plan]), [geometry], [])
    )
    assert expected in page.locator("#measures tbody tr").first.inner_text()
    assert ("The turns that lose most" in page.inner_text("#places")) == (change.mean > 0)


@pytest.mark.parametrize(("deficit", "better_count"), [(5, 4), (50, 1)])
def test_gridlock_is_not_called_better(open_page, evaluation, geometry, deficit, better_count):
    run, plan = get_run_and_plan(evaluation)
    changes = dict.fromkeys(["delay_s", "stops", "fuel_kg", "co2_kg"], Estimate(-2, -3, -1))
    changes["arrived"] = Estimate(-deficit, -deficit - 1, -deficit + 1)
    measures = run.measures | {"arrived": Estimate(1000, 990, 1010)}
    results = [replace(run, measures=measures, changes=changes), plan]
    page = open_page(render_evaluation_page(replace_results(evaluation, results), [geometry], []))
    assert page.locator("#measures .better").count() == better_count
    assert page.inner_text("#measures").count("but fewer arrived") == 4 - better_count


def test_the_method_lists_each_set_of_timing_rules(open_page, real_report, evaluation, geometry):
    assert "For every controller:" in open_page(real_report[0]).inner_text("#method")
    run, plan = get_run_and_plan(evaluation)
    results = [replace(run, signal_rules={"C": {"max_green_s": 30}}), plan]
    page = open_page(render_evaluation_page(replace_results(evaluation, results), [geometry], []))
    plan_text, run_text = page.inner_text("#method").split("For ours:")
    assert "min_green_s = 5, max_green_s = none" in plan_text
    assert "max_green_s = 30" in run_text


def test_eight_controllers_are_distinguishable(open_page, evaluation, geometry):
    run, plan = get_run_and_plan(evaluation)
    results = [*(replace(run, controller=n, kind="baseline") for n in BASELINES), run, plan]
    page = open_page(render_evaluation_page(replace_results(evaluation, results), [geometry], []))
    names, lines = (page.locator(f"#controllers {cell}").all_inner_texts() for cell in ("th", "td"))
    assert len(set(filter(None, lines))) == 8
    assert "trained controller" in lines[names.index("ours")]
    assert page.locator(".measures thead th:nth-child(2)").all_inner_texts() == ["plan"] * 2
    assert len(set(page.evaluate("DATA.controllers.map(name => getLineStyle(name).stroke)"))) == 7


def test_close_signals_hide_neither_each_other_nor_their_labels(open_page, evaluation, geometry):
    shifts_m = {f"a long name {n}": shift for n, shift in enumerate([0, 0, 60, 120, -90])}
    lines = {
        name: [(link, x + shift, y) for link, x, y in geometry.stop_lines["C"]]
        for name, shift in shifts_m.items()
    }
    run, plan = get_run_and_plan(evaluation)
    run = replace(run, signals=[replace(run.signals[0], signal=name) for name in lines])
    geometry = replace(geometry, stop_lines=lines, replays={})
    page = open_page(
        render_evaluation_page(replace_results(evaluation, [run, plan]), [geometry], [])
    )
    boxes = page.locator(".map text, .map :has(> title)").evaluate_all(
        "all => all.map(e => e.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
    )
    assert len(boxes) >= 2 * len(lines) + 3
    for one, other in combinations(boxes, 2):
        assert min(np.minimum(one, other)[2:] - np.maximum(one, other)[:2]) < 2


def replace_strings(value, names):
    """Return `value` with each string that is a key of `names` replaced, recursively."""
    if isinstance(value, str):
        return names.get(value, value)
    if isinstance(value, dict):
        return {
            replace_strings(key, names): replace_strings(item, names) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(replace_strings(item, names) for item in value)
    if hasattr(value, "__dataclass_fields__"):
        return replace(
            value, **{name: replace_strings(item, names) for name, item in vars(value).items()}
        )
    return value


@pytest.mark.parametrize("name", [INJECTION_PAYLOAD, "__proto__"])
def test_names_are_escaped(open_page, evaluation, geometry, name):
    run, plan = get_run_and_plan(evaluation)
    failed_result = replace(mark_failed(run, "C"), controller="broken", parameters={"C": "C"})
    evaluation = replace_results(
        replace(evaluation, command="C"), [run, plan, failed_result], verdict=["C"]
    )
    arguments = evaluation, [replace(geometry, left_alone={"C": "C"})], [CURVE]
    names = dict.fromkeys(["C", "NC", "WC", "ours", "cross"], name)
    page = open_page(render_evaluation_page(*replace_strings(arguments, names)))
    assert page.title() == f"Signal control on {name}"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    for section in page.locator("section").all():
        assert name in section.text_content()


def test_scenarios_and_scales_are_chosen_on_screen_and_all_printed(open_page, evaluation, geometry):
    case = evaluation.cases[0]
    cases = [replace(case, scenario=name, scale=s) for name in ("cross", "wide") for s in (1, 1.5)]
    designs = [DesignChange("wide", 1, "plan", Estimate(4, 3, 5))]
    geometries = [geometry, replace(geometry, scenario="wide")]
    page = open_page(
        render_evaluation_page(replace(evaluation, cases=cases, designs=designs), geometries, [])
    )
    assert "+4.0 worse" in page.inner_text("#verdict table")
    page.select_option("#case", index=3)
    expect(page.locator("#verdict .verdict:visible")).to_have_count(4)
    expect(page.locator("#measures h3:visible")).to_have_text(["wide, at 150% of its demand"])
    expect(page.locator("#replay h3:visible")).to_have_text(["wide, at 100% of its demand"])
    page.emulate_media(media="print")
    expect(page.locator("#measures h3:visible")).to_have_count(4)


def test_the_plan_alone_on_one_seed_with_no_corridor(open_page, evaluation, geometry):
    plan = get_run_and_plan(evaluation)[1]
    measures = {
        name: Estimate(estimate.mean, None, None) for name, estimate in plan.measures.items()
    }
    alone = [replace(plan, seeds=[1], measures=measures, lead_s=None)]
    evaluation = replace_results(replace(evaluation, seeds=[1]), alone, best="plan", rival=None)
    geometry = replace(
        geometry, corridor=[], corridor_m=0, replays={"plan": geometry.replays["plan"]}
    )
    page = open_page(
        render_evaluation_page(evaluation, [geometry], [LearningCurve("short", [], [], None)])
    )
    assert "interval" not in page.inner_text("#verdict figure")
    assert "The turns with most delay" in page.inner_text("#places")
    assert "no corridor" in page.inner_text("#corridor")
    assert page.locator("canvas").count() == 1


@pytest.mark.parametrize("failed_names", [{"ours"}, {"plan"}, {"ours", "plan"}])
def test_failed_episodes_are_reported(open_page, evaluation, geometry, failed_names):
    results = [
        mark_failed(o) if o.controller in failed_names else o for o in get_run_and_plan(evaluation)
    ]
    results = [replace(result, changes={}) for result in results]
    replays = {
        name: replay for name, replay in geometry.replays.items() if name not in failed_names
    }
    evaluation = replace_results(
        replace(evaluation, failed_episodes=2 * len(failed_names)), results
    )
    page = open_page(render_evaluation_page(evaluation, [replace(geometry, replays=replays)], []))
    assert f"{2 * len(failed_names)} episodes failed" in page.inner_text("#verdict")
    assert page.inner_text("#verdict").count("every episode failed") == len(failed_names)
    assert page.inner_text("#measures").count("SUMO crashed.") == 2 * len(failed_names)


def test_a_replay_with_no_vehicles_still_shows_the_signals(open_page, evaluation, geometry):
    replays = {
        name: replace(
            replay,
            trajectories={column: values[:0] for column, values in replay.trajectories.items()},
        )
        for name, replay in geometry.replays.items()
    }
    page = open_page(render_evaluation_page(evaluation, [replace(geometry, replays=replays)], []))
    assert "0 of 0 vehicles" in page.inner_text("#replay")


def test_large_replays_are_downsampled_and_selected_by_priority(open_page, evaluation, geometry):
    rng, shape = np.random.default_rng(0), (240, 3000)
    second, vehicle = np.indices(shape).reshape(2, -1)
    # Random walks pack worse than traffic does.
    x, y = rng.uniform(-15, 15, (2, *shape)).cumsum(axis=1).reshape(2, -1).astype("f4")
    along_m = np.where(vehicle < 100, abs(x), math.nan)
    trajectories = {"second": second, "vehicle": vehicle, "x": x, "y": y, "along_m": along_m}
    run, plan = get_run_and_plan(evaluation)
    baselines = [replace(run, controller=f"baseline {n}", kind="baseline") for n in range(6)]
    results = [*baselines, run, plan]
    replays = {
        result.controller: replace(geometry.replays["plan"], trajectories=trajectories)
        for result in results
    }
    evaluation = replace_results(evaluation, results, best="baseline 0", rival="baseline 1")
    text = render_evaluation_page(evaluation, [replace(geometry, replays=replays)], [])
    assert len(text.encode()) < 10e6
    page = open_page(text)
    menu = page.locator("#replay select").nth(1)
    assert menu.locator("option").all_inner_texts() == ["baseline 0", "plan", "ours", "baseline 1"]
    menu.select_option("ours")
    page.get_by_role("slider").fill("1")
    expect(page.locator("#replay figcaption").nth(1)).to_contain_text("ours")
    assert "of 3,000 vehicles" in page.inner_text("#replay")
    page.select_option("#places select", "ours")
    expect(page.locator("#places h3:visible")).to_contain_text(["under ours"])


def make_region_fidelity(name, losses, discharge_per_h, calibration):
    actual, replayed, sampled = (
        TrafficMetrics(loss, 600, loss, 3 * loss, discharge_per_h) for loss in losses
    )
    return RegionFidelity(
        signal=name,
        sumo=actual,
        replayed=replayed,
        sampled=sampled,
        vehicle_error=losses[1] - losses[0],
        predictor_error=losses[2] - losses[1],
        calibration=calibration,
    )


def test_the_fidelity_page_splits_the_error(open_page):
    kinds = dict.fromkeys(["arrivals", "exits"], Calibration(0.2, 0.3, 0.01, [(0.1, 0.12, 90)]))
    regions = [
        make_region_fidelity(INJECTION_PAYLOAD, (6, 8, 7), 1500, kinds),
        make_region_fidelity("quiet", (4, 4, 3.5), None, {}),
    ]
    network = make_region_fidelity("network", (10, 12, 10.5), 1500, kinds)
    page = open_page(
        render_fidelity_page(
            Fidelity(INJECTION_PAYLOAD, "a.sumocfg", "policy 3", 1, 60, network, regions, "", 2, {})
        )
    )
    summary = page.inner_text(".verdict")
    assert all(part in summary for part in ("5.0% above", "+20.0%", "\N{MINUS SIGN}15.0%"))
    assert page.locator("#agreement svg[role=img]").count() == 4
    assert page.locator("#reliability svg[role=img]").count() == 2
    assert page.locator("#table tbody th").all_inner_texts() == [
        "All signals",
        INJECTION_PAYLOAD,
        "quiet",
    ]
    assert page.locator("img").count() == 0


def test_the_fidelity_page_of_empty_roads(open_page):
    empty = make_region_fidelity("C", (0, 0, 0), None, {})
    page = open_page(
        render_fidelity_page(
            Fidelity("run", "a.sumocfg", "heuristic", 1, 60, empty, [empty], "", 2, {})
        )
    )
    assert "No time was lost" in page.inner_text(".verdict")
