"""The list of a scenario's input files, which cache keys and scenario archives depend on."""

import gzip
import shutil
import xml.etree.ElementTree as ET

import pytest
from crossroads import format_program, write_scenario

from trafficmbrl import Settings
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.scenario.inputs import compute_inputs_digest, list_input_files
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode

SIGN = '<variableSpeedSign id="sign" lanes="NC_0" file="{}"/>'
SPEEDS = '<vss><step time="0" speed="3"/></vss>'
# SUMO writes these, although their descriptions don't say so.
OTHER_OUTPUT_OPTIONS = {"save-state.prefix", "save-state.files"}


def write_config(directory, options, additional="<additional/>"):
    (directory / "more.add.xml").write_text(additional)
    options = {"additional-files": "more.add.xml"} | options
    entries = "".join(f'<{name} value="{value}"/>' for name, value in options.items())
    (directory / "test.sumocfg").write_text(f"<configuration>{entries}</configuration>")
    return directory / "test.sumocfg"


def test_every_file_option_of_sumo_is_listed_unless_it_is_an_output(tmp_path):
    run_program("sumo", {"save-template": "template.xml"}, tmp_path, "test")
    (tmp_path / "file.xml").touch()
    misclassified, input_count = [], 0
    for option in ET.parse(tmp_path / "template.xml").iterfind(".//*[@type='FILE']"):
        if option.tag in ("configuration-file", "phemlight-path"):
            continue
        verbs = ("Save", "Write", "Record", "The filename to output")
        is_output = option.get("help").startswith(verbs) or option.tag in OTHER_OUTPUT_OPTIONS
        input_count += not is_output
        for name in (option.tag, *option.get("synonymes", "").split()):
            paths = list_input_files(write_config(tmp_path, {name: "file.xml"}))
            if (tmp_path / "file.xml" in paths) == is_output:
                misclassified.append(name)
    assert input_count > 10
    assert not misclassified


@pytest.mark.parametrize(
    ("element", "is_input"),
    [
        ('<include href="a&amp;b.xml"/>', True),
        ("<variableSpeedSign id='>' file = 'a&amp;b.xml'/>", True),
        ('<rerouter id="r" file="a&amp;b.xml"/>', True),
        ('<calibrator id="c" file="a&amp;b.xml"/>', True),
        ('<edgeData id="e" file="out.xml" edgesFile="a&amp;b.xml"/>', True),
        ('<calibrator id="c" output="a&amp;b.xml"/>', False),
        ('<inductionLoop id="d" file="a&amp;b.xml"/>', False),
        ('<edgeData id="e" file="a&amp;b.xml"/>', False),
        ('<!-- <include href="a&amp;b.xml"/> -->', False),
    ],
)
def test_the_digest_follows_named_inputs_and_ignores_outputs(tmp_path, element, is_input):
    config = write_config(tmp_path, {}, f"<additional>{element}</additional>")
    missing_digest = compute_inputs_digest(config)
    digests = set()
    for text in ("<first/>", "<second/>"):
        (tmp_path / "a&b.xml").write_text(text)
        digests.add(compute_inputs_digest(config))
    assert len(digests | {missing_digest}) == (3 if is_input else 1)


def test_the_digest_follows_environment_variables_and_emission_models(tmp_path, monkeypatch):
    config = write_config(tmp_path, {"scale": "${SCALE}", "phemlight-path": "models"})
    digests = {compute_inputs_digest(config)}
    monkeypatch.setenv("SCALE", "2")
    digests.add(compute_inputs_digest(config))
    (tmp_path / "models" / "V5").mkdir(parents=True)
    (tmp_path / "models" / "V5" / "PC.PHEMLight.veh").write_text("{}")
    assert len(digests | {compute_inputs_digest(config)}) == 3


def test_a_cycle_of_references_terminates(tmp_path):
    include = f'<include href="../{tmp_path.name}/more.add.xml"/>'
    assert len(list_input_files(write_config(tmp_path, {}, include))) == 3


def test_an_archive_has_inputs_that_are_named_in_a_compressed_file(tmp_path):
    source = tmp_path / "source"
    options = {"additional-files": "more.add.xml, sub/signs.xml.gz", "end": 200}
    config = write_scenario(source, additional=format_program(), options=options)
    (source / "sub").mkdir()
    include = f'<additional><include href="{source}/sub/sign.xml"/></additional>'
    (source / "sub" / "signs.xml.gz").write_bytes(gzip.compress(include.encode()))
    (source / "sub" / "sign.xml").write_text(f"<additional>{SIGN.format('v.xml')}</additional>")
    (source / "sub" / "v.xml").write_text(SPEEDS)
    expected = start_episode(EpisodeJob(config, Settings(), 1, None)).result()
    archive = ScenarioArchive.from_config(config)
    assert source / "sub" / "v.xml" in archive.files
    shutil.rmtree(source)
    with archive.extract_temporarily() as get_copy_path:
        actual = start_episode(EpisodeJob(get_copy_path(config), Settings(), 1, None)).result()
    assert actual.delay_s == expected.delay_s
