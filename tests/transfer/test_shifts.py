"""Each shift has its documented effect in SUMO, and never modifies the source scenario."""

import csv
import gzip
from collections import Counter

import pytest
from crossroads import (
    format_flows,
    format_program,
    open_sumo,
    run_controller,
    write_run,
    write_scenario,
)

from trafficmbrl import Controller, InputError, Settings, evaluate
from trafficmbrl.results.evaluation import ControllerResult
from trafficmbrl.scenario.catalogue import compute_scenario_digest
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.sumo.measuring.audit import Audit
from trafficmbrl.transfer.gap import measure_gap
from trafficmbrl.transfer.results import compute_transfer_result
from trafficmbrl.transfer.shifts import SHIFTS, Target, parse_shifts

STEADY_FLOWS = "".join(
    f'<flow id="{name}" from="{start}" to="{end}" begin="0" end="600" period="20"/>'
    for name, start, end in [("on", "NC", "CS"), ("left", "EC", "CS"), ("west", "far", "CE")]
)


@pytest.fixture(scope="module")
def steady_scenario(tmp_path_factory):
    """Return a scenario with 30 vehicles in each flow."""
    return write_scenario(tmp_path_factory.mktemp("steady"), STEADY_FLOWS)


def simulate_departures(target, output_directory):
    """Return each vehicle's flow and scheduled departure time."""
    departures = []
    with open_sumo(target.config, output_directory) as sumo:
        while sumo.simulation.getTime() < 900:
            sumo.simulationStep()
            for name in sumo.simulation.getDepartedIDList():
                scheduled_s = sumo.vehicle.getDeparture(name) - sumo.vehicle.getDepartDelay(name)
                departures.append((name.split(".")[0], scheduled_s))
    return departures


def test_drivers_change_in_every_kind_of_file(tmp_path):
    types = '<vType id="bike" vClass="bicycle"/><include href="parts/van.xml"/>'
    config = write_scenario(
        tmp_path / "source",
        additional=format_program() + types,
        options={"route-files": "cars.xml.gz"},
    )
    (config.parent / "parts").mkdir()
    (config.parent / "parts" / "van.xml").write_text('<additional><vType id="van"/></additional>')
    old_style = '<vType id="car" length="4"><carFollowing-Krauss accel="3"/></vType>'
    routes = f"<routes>{old_style}{format_flows()}</routes>"
    (config.parent / "cars.xml.gz").write_bytes(gzip.compress(routes.encode()))
    before = compute_scenario_digest(config), sorted(config.parent.rglob("*"))
    target = Target.shifted(config, "snow:decel=2+drivers:headway_s=1.4", tmp_path / "copy")
    with open_sumo(target.config, tmp_path) as sumo:
        types = sumo.vehicletype
        for type_id in ("DEFAULT_VEHTYPE", "van", "car"):
            assert (types.getAccel(type_id), types.getDecel(type_id), types.getTau(type_id)) == (
                0.5,
                2,
                1.4,
            )
        assert (types.getLength("car"), types.getAccel("bike")) == (4, 1.2)
    assert before == (compute_scenario_digest(config), sorted(config.parent.rglob("*")))
    assert not target.overrides


def test_scales_multiply(steady_scenario, tmp_path):
    target = Target.shifted(steady_scenario, "demand:scale=3+demand:scale=0.5", tmp_path / "copy")
    assert len(simulate_departures(target, tmp_path)) == 135


def test_a_surge_adds_only_in_its_window(steady_scenario, tmp_path):
    target = Target.shifted(
        steady_scenario, "surge:scale=3,from_s=200,for_s=100", tmp_path / "copy"
    )
    counts = Counter(scheduled_s // 100 for _, scheduled_s in simulate_departures(target, tmp_path))
    assert counts == {0: 15, 1: 15, 2: 45, 3: 15, 4: 15, 5: 15}


def test_turning_changes_the_ratios_and_keeps_the_total(steady_scenario, tmp_path):
    target = Target.shifted(steady_scenario, "turning:left=4", tmp_path / "copy")
    counts = Counter(flow for flow, _ in simulate_departures(target, tmp_path))
    assert counts["left"] == 60
    assert counts["on"] + counts["west"] == pytest.approx(30, abs=8)


def test_a_stalled_vehicle_blocks_its_lane_for_its_time(steady_scenario, tmp_path):
    shift = "stalled-vehicle:lane=NC_0,from_s=100,for_s=200"
    with open_sumo(
        Target.shifted(steady_scenario, shift, tmp_path / "copy").config, tmp_path
    ) as sumo:
        occupied_s = set()
        while sumo.simulation.getTime() < 450:
            sumo.simulationStep()
            if any(name.startswith("on") for name in sumo.edge.getLastStepVehicleIDs("CS")):
                occupied_s.add(sumo.simulation.getTime())
    assert occupied_s & set(range(100)) and occupied_s & set(range(300, 450))
    assert not occupied_s & set(range(190, 300))


def test_a_closed_lane_needs_a_road_with_two_lanes(steady_scenario, tmp_path):
    with pytest.raises(InputError, match=r"no road of .*cross.sumocfg .* 2 or more lanes"):
        Target.shifted(steady_scenario, "closed-lane", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_shifts_of_equipment_change_settings_and_no_file(cross, tmp_path):
    target = Target.shifted(cross, "dead-detectors:share=0.5+action-delay", tmp_path / "copy")
    source_settings = Settings(sensors={"kind": "loops"}, rules={"min_green_s": 7})
    target_settings = target.settings(source_settings)
    assert (target_settings.sensors.kind, target_settings.sensors.dead_share) == ("loops", 0.5)
    assert (target_settings.rules.min_green_s, target_settings.actuation.delay_s) == (7, 20)
    assert target.config == cross


@pytest.mark.parametrize(
    "shifts",
    [
        "snow+surge+fixed-order+noise+latency+short-zones",
        "demand+turning+barriers+missed-vehicles+action-delay",
        "sensors+dead-detectors+stuck-detectors+stalled-vehicle+closed-lane:lane=WC_1,length_m=9",
    ],
)
def test_no_shift_causes_a_timing_violation(shifts, cross, switching_weights, tmp_path):
    target = Target.shifted(cross, shifts, tmp_path / "copy")
    settings = target.settings({"rules": {"max_wait_s": 60}})
    with open_sumo(target.config, tmp_path) as sumo:
        audit = Audit(sumo, read_network(sumo).signals, settings)
        controller = Controller(switching_weights, settings)
        run_controller(sumo, controller, 0)
        for second in range(600):
            controller.step()
            sumo.simulationStep()
            audit.record_step(second)
    assert not audit.violations


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ("snowy", "Did you mean snow"),
        ("snow+", "no shift ''"),
        ("demand:1.3", "demand takes scale="),
        ("demand:scale=lots", "scale: Input should be a valid number"),
        ("demand:scale=nan", "scale: Input should be a finite number"),
        ("fixed-order:x=1", "takes no settings"),
        ("drivers", "give at least one of accel"),
        ("short-zones:range_m=1", "range_m: Input should be greater"),
        ("surge:from_s=700", "lasts 600 s"),
        ("stalled-vehicle:lane=NC", "Did you mean NC_0"),
        ("stalled-vehicle:lane=NC_0+closed-lane:lane=NC_0", "two obstacles"),
    ],
)
def test_an_invalid_shift_is_reported(shifts, message, cross, tmp_path):
    with pytest.raises(InputError, match=message):
        Target.shifted(cross, shifts, tmp_path / "copy")


def test_every_name_parses_to_its_defaults():
    assert parse_shifts("+".join(SHIFTS)) == list(SHIFTS.values())


@pytest.mark.parametrize(
    ("on_target_s", "expected_fraction"), [([20, 21, 19], 0.8), ([20, 41, 19], None)]
)
def test_a_remedy_closes_a_fraction_only_of_a_significant_gap(on_target_s, expected_fraction):
    delay_lists_s = {
        "as-is": [30, 31, 29],
        "remedy": [21, 23, 22],
        "trained-on-target": on_target_s,
    }
    delays_s = {name: dict(enumerate(values_s)) for name, values_s in delay_lists_s.items()}
    outcome = ControllerResult("remedy", "run", {}, [0, 1, 2], {}, {}, {}, None, {}, [], [], [])
    result = compute_transfer_result(outcome, delays_s, dict.fromkeys(delay_lists_s, 1))
    assert (result.share_closed and result.share_closed.mean) == expected_fraction
    assert not expected_fraction or result.share_closed.low == pytest.approx(0.5516, abs=1e-4)
    # The gains are 9, 8 and 7, and Student's t for three is 4.303.
    assert (result.gain_s.mean, result.gain_s.low) == pytest.approx((8, 5.516), abs=1e-3)


def test_transfer_compares_a_remedy_with_the_run_and_one_trained_on_the_target(tmp_path, heuristic):
    config = write_scenario(tmp_path / "source", options={"end": 300})
    run = write_run(tmp_path / "run", config, heuristic, Settings(learning={"copies": 8}))
    (gap,) = measure_gap(
        run,
        tmp_path / "out",
        shifts=["snow"],
        remedies=["calibration"],
        target_hours=0.05,
        seeds=[1],
        baselines=[],
        steps=1,
        workers=1,
    ).gaps
    as_is, trained = (gap.get_result(name).delay_s.mean for name in ("as-is", "trained-on-target"))
    assert gap.gap_s.mean == pytest.approx(as_is - trained, abs=1e-3)
    assert gap.get_result("calibration").target_hours == pytest.approx(0.05)
    assert (tmp_path / "out" / gap.report).is_file()
    assert "snow" in (tmp_path / "out" / "report.html").read_text()
    with (tmp_path / "out" / "transfer.csv").open() as file:
        rows = {row["controller"]: row for row in csv.DictReader(file)}
    assert float(rows["trained-on-target"]["gain_mean_s"]) == pytest.approx(
        gap.gap_s.mean, abs=1e-3
    )
    with pytest.raises(InputError, match="other budgets"):
        measure_gap(run, tmp_path / "out", shifts=["snow"], seeds=[1], steps=1, target_hours=2)
    with pytest.raises(InputError, match="another command's results"):
        evaluate(config, tmp_path / "out", baselines=[])
    with pytest.raises(InputError, match="no local models"):
        measure_gap("pretrained", tmp_path / "other", target=config, remedies=["calibration"])
    with pytest.raises(InputError, match="either shifts or a target"):
        measure_gap(run, tmp_path / "other")
