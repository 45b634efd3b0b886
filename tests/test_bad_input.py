"""Invalid input gives one message that names its cause, exit code 2, and no run directory."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from crossroads import format_flows, format_program, write_scenario

from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.cli.main import main
from trafficmbrl.cli.train import format_summary
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.scenario.catalogue import compute_scenario_digest, find_scenario
from trafficmbrl.storage import (
    create_directory_atomically,
    load_json,
    require_new_directory,
    require_new_file,
    save_json,
)
from trafficmbrl.training.result import TrainingResult

STORED_RUN = Path(__file__).parent / "stored" / "0.1.0"


@pytest.fixture
def get_train_error(monkeypatch, capsys, tmp_path):
    """Return a function that runs `train`, checks that it exits with 2, and returns the error."""

    def get_train_error(scenario, *options, out=tmp_path / "run"):
        arguments = ["trafficmbrl", "train", scenario, "--out", out, *options]
        # The time budget counts from the import, and this process may be older than the budget.
        monkeypatch.setattr("trafficmbrl.cli.train.STARTED_AT", time.monotonic())
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert (exit_info.value.code, output.out, (tmp_path / "run").exists()) == (2, "", False)
        # An error that only the first episode reveals may follow a progress line.
        *progress, message = output.err.splitlines()
        assert all(line.startswith("recording in SUMO, ") for line in progress)
        assert message.startswith("Error: ")
        return message

    return get_train_error


def test_an_unknown_name_suggests_the_nearest(get_train_error):
    assert "Did you mean cologne8?" in get_train_error("colone8")


def test_a_missing_file_or_a_directory_is_reported(get_train_error, cross):
    assert f"no such file. Did you mean {cross}?" in get_train_error(
        cross.with_name("cros.sumocfg")
    )
    assert f"is a folder, not a .sumocfg file. Did you mean {cross}?" in get_train_error(
        cross.parent
    )
    assert "no such file" in get_train_error("~nobody-here/x.sumocfg")
    assert "names no net-file" in get_train_error(cross.with_name("net.net.xml"))


@pytest.mark.parametrize("name", ["cross.sumocfg", "net.net.xml", "demand.rou.xml", "more.add.xml"])
def test_a_truncated_or_missing_file_is_named(get_train_error, tmp_path, name):
    trips = "".join(f'<trip id="{t}" depart="{t}" from="NC" to="CS"/>' for t in range(0, 600, 20))
    config = write_scenario(tmp_path / "in", trips)
    file = config.with_name(name)
    file.write_bytes(file.read_bytes()[:-30])
    assert name in get_train_error(config)
    file.unlink()
    assert name in get_train_error(config)


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ({"kind": "priority", "additional": ""}, "no traffic signal"),
        ({"routes": ""}, "no demand"),
        ({"routes": '<trip id="t" depart="700" from="NC" to="CS"/>'}, "no demand"),
        ({"routes": format_flows(end=100), "options": {"begin": 200}}, "no demand"),
        (
            {"routes": '<flow id="f" begin="700" end="800" number="9" from="NC" to="CS"/>'},
            "no demand",
        ),
        ({"routes": '<trip id="t" depart="0" from="CN" to="CN"/>'}, "no demand at its signals"),
        ({"routes": format_flows({("NC", "nowhere"): 0.1})}, "'nowhere'"),
        ({"additional": format_program([("G" * 12, 30), ("y" * 12, 3)])}, "only one green phase"),
        ({"options": {"begin": 600}}, "ends as it begins"),
        ({"options": {"mesosim": "true"}}, "mesosim"),
        ({"options": {"no-such-option": 1}}, "no-such-option"),
    ],
)
def test_a_scenario_that_cannot_be_trained(get_train_error, tmp_path, scenario, cause):
    message = get_train_error(write_scenario(tmp_path / "in", **scenario))
    assert "cross.sumocfg" in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[rules]\nmin_gren_s = 7",
            "rules: unknown setting 'min_gren_s'. Did you mean min_green_s?",
        ),
        ("min_green_s = 7", "It belongs in [rules]"),
        (
            "[rules]\nmin_green_s = 2",
            "rules.min_green_s: Input should be greater than or equal to 5",
        ),
        ("[rules]\nmin_green_s = true", "should be a number"),
        ("[learning]\nlearning_rate = nan", "finite"),
        ("[rules]\nmin_green_s = 7,5", "line 2"),
    ],
)
def test_bad_settings(get_train_error, cross, tmp_path, text, cause):
    (tmp_path / "my.toml").write_text(text)
    message = get_train_error(cross, "--config", tmp_path / "my.toml")
    assert "my.toml" in message
    assert cause in message


def test_settings_for_a_signal_that_does_not_exist(get_train_error, cross, tmp_path):
    (tmp_path / "my.toml").write_text("[signals.c]\nmin_green_s = 7")
    assert "signal 'c' that it lacks. Did you mean C?" in get_train_error(
        cross, "--config", tmp_path / "my.toml"
    )


def test_settings_with_a_bom_and_crlf_are_read(tmp_path):
    (tmp_path / "my.toml").write_bytes(b'\xef\xbb\xbf\r\n[rules]\r\nphase_order = "Fixed"\r\n')
    assert Settings.load(tmp_path / "my.toml").rules.phase_order == "fixed"


@pytest.mark.parametrize(
    "options",
    [
        ("--minutes", 0),
        ("--minutes", "nan"),
        ("--steps", 0),
        ("--minutes", 1, "--steps", 9),
        ("--workers", 0),
        ("--seed=-1",),
    ],
)
def test_bad_options(get_train_error, cross, options):
    assert options[0].strip("-").split("=")[0] in get_train_error(cross, *options)


def test_an_unwritable_or_existing_output_directory_is_rejected(get_train_error, cross, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert "can't be written" in get_train_error(cross, out=tmp_path / "file" / "run")
    assert "never overwritten" in get_train_error(cross, out=tmp_path / "file")
    assert "never overwritten" in get_train_error(cross, out=tmp_path)
    assert (tmp_path / "file").read_text() == "mine"


def test_an_oversized_network_is_rejected_unread(get_train_error, tmp_path):
    config = write_scenario(tmp_path / "in")
    with config.with_name("net.net.xml").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "net.net.xml is over the limit of 1 GiB" in get_train_error(config)


def test_a_rejected_run_removes_the_directories_that_it_created(get_train_error, tmp_path):
    config = write_scenario(tmp_path / "in", routes="")
    assert "no demand" in get_train_error(config, out=tmp_path / "run" / "of" / "today")


def test_a_dangling_symlink_is_rejected_as_the_output_directory(get_train_error, cross, tmp_path):
    (link := tmp_path / "link").symlink_to("nowhere")
    assert f"{link} can't be written: No such file" in get_train_error(cross, out=link)


def test_an_os_error_for_a_path_is_an_input_error(get_train_error):
    name = "x" * 300 + ".sumocfg"
    assert get_train_error(name) == f"Error: {name} can't be read: File name too long."


@pytest.mark.parametrize("load", [find_scenario, Controller.load, find_run_scenarios])
def test_a_symlink_loop_is_not_reported_as_missing(load, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    with pytest.raises(InputError, match="can't be read: Too many levels of symbolic links"):
        load(loop)


@pytest.mark.parametrize("require", [require_new_file, require_new_directory])
def test_an_output_name_that_is_too_long_is_rejected_early(require, tmp_path):
    with pytest.raises(InputError, match="can't be written: File name too long"):
        require(tmp_path / ("x" * 300))


def test_a_comma_in_the_scenario_directory_is_rejected(get_train_error, tmp_path):
    message = get_train_error(write_scenario(tmp_path / "Oslo, Norway"))
    assert "Oslo, Norway: SUMO can't load files whose path holds a comma" in message


def test_an_include_cycle_is_rejected(tmp_path):
    config = write_scenario(tmp_path, routes='<include href="inner.xml"/>')
    back_reference = '<include href="demand.rou.xml"/>'
    (tmp_path / "inner.xml").write_text(f"<routes>{back_reference}</routes>")
    with pytest.raises(InputError, match=r"rou.xml includes itself, through .*inner.xml"):
        find_scenario(config)
    (tmp_path / "inner.xml").write_text(f"<routes><!-- {back_reference} --></routes>")
    assert find_scenario(config) == config


def test_a_non_controller_file_is_rejected_unread(tmp_path):
    with (tmp_path / "events.csv").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InputError, match="as a controller: it is another kind of file"):
        Controller.load(tmp_path / "events.csv")


@pytest.mark.parametrize("name", [".", "../link"])
def test_an_empty_directory_is_filled_and_not_replaced(tmp_path, monkeypatch, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    monkeypatch.chdir(tmp_path / "empty")
    with create_directory_atomically(Path(name)) as staging_directory:
        (staging_directory / "events.csv").touch()
    assert list(Path().iterdir()) == [Path("events.csv")]


@pytest.mark.skipif(not shutil.which("setpriv"), reason="there is no setpriv to drop root's rights")
@pytest.mark.parametrize("command", ["train {} --out .", "export .", "fidelity ."])
def test_a_read_only_directory_is_rejected_early(cross, tmp_path, command):
    (directory := tmp_path / "read-only").mkdir()
    if not command.startswith("train"):
        shutil.copytree(STORED_RUN, directory, dirs_exist_ok=True)
        scenario = {"scenario": str(cross), "scenario_digest": compute_scenario_digest(cross)}
        save_json(directory / "run.json", load_json(directory / "run.json") | scenario)
    directory.chmod(0o555)
    unprivileged_prefix = [] if os.geteuid() else ["setpriv", "--bounding-set", "-dac_override"]
    arguments = [
        *unprivileged_prefix,
        sys.executable,
        "-c",
        "from trafficmbrl.cli.main import main; main()",
    ]
    arguments += command.format(cross).split()
    process = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr in [
        f"Error: {name} can't be written: Permission denied.\n" for name in (".", directory)
    ]


@pytest.mark.parametrize(
    ("decisions", "expected"), [(0, "ran out before learning began"), (9, "No learned policy beat")]
)
def test_the_summary_distinguishes_no_learning_from_no_improvement(decisions, expected):
    result = load_json(STORED_RUN / "run.json")["result"] | {"decisions": decisions}
    assert expected in list(format_summary(TrainingResult(**result, scenarios=[])))[-2]


INTERRUPTED_COMPILER = """
import signal, sys, time
from llvmlite import binding
from trafficmbrl.cli.main import app, main

@app.command
def compile_once(number: int):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.set_object_cache(lambda *_: signal.raise_signal(number))
    engine.finalize_object()
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_is_not_lost_while_a_kernel_compiles(signal_number):
    arguments = [sys.executable, "-c", INTERRUPTED_COMPILER, "compile-once"]
    arguments.append(str(int(signal_number)))
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "")


def test_a_file_created_concurrently_in_the_output_directory_is_kept(tmp_path):
    with (
        pytest.raises(InputError, match="never overwritten"),
        create_directory_atomically(tmp_path) as staging_directory,
    ):
        (staging_directory / "notes").write_text("staged")
        (tmp_path / "notes").write_text("existing")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing"]
    (tmp_path / "notes").rename(tmp_path / ".left")
    with pytest.raises(InputError, match=r"with \.left in it"):
        require_new_directory(tmp_path)


@pytest.mark.parametrize("output_exists", [False, True])
def test_only_abandoned_staging_directories_are_removed(tmp_path, output_exists):
    output_directory = tmp_path / "out"
    if output_exists:
        output_directory.mkdir()
    code = (
        "import os, pathlib, sys; from trafficmbrl.storage import create_directory_atomically\n"
        "with create_directory_atomically(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, output_directory], check=True)
    assert len(list(tmp_path.rglob(".draft-*"))) == 1
    require_new_directory(output_directory)
    with (
        create_directory_atomically(output_directory) as staging_directory,
        create_directory_atomically(tmp_path / "other"),
    ):
        (staging_directory / "notes").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes", "other", "out"]


def test_a_bad_setting_in_python_is_an_input_error():
    with pytest.raises(InputError, match=r"^rules.min_green_s: .*, not 3$"):
        Settings(rules={"min_green_s": 3})
    with pytest.raises(InputError, match=r"^mine: rules.min_green_s: [^:]*, not 3$"):
        Settings.from_dict({"rules": {"min_green_s": 3}}, "mine")
