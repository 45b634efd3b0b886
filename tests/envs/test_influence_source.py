"""A local environment gets the current timing rules, and no predictor of other inputs."""

from pathlib import Path

from crossroads import format_program, load_scenario_regions, write_scenario

from trafficmbrl import Settings
from trafficmbrl.envs.influence_source import _compute_cache_key, get_influence_model

VERSION_1 = Path(__file__).parents[1] / "stored" / "version-1"


def test_a_run_without_signal_groups_gets_those_of_its_scenario(tmp_path):
    config = VERSION_1 / "scenario" / "cross.sumocfg"
    (region,) = get_influence_model(config, VERSION_1 / "run", None).regions
    (expected,) = load_scenario_regions(config, tmp_path)
    assert region.signal_groups == expected.signal_groups != ()


def test_the_cache_key_covers_a_file_that_an_additional_file_names(tmp_path):
    config = write_scenario(
        tmp_path, additional=format_program() + '<calibrator id="c" file="c.xml"/>'
    )
    keys = set()
    for flow in (100, 200):
        (tmp_path / "c.xml").write_text(f'<additional><flow vehsPerHour="{flow}"/></additional>')
        keys.add(_compute_cache_key(config, Settings()))
    assert len(keys) == 2
