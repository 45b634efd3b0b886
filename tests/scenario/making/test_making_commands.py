"""The `scenario` subcommands."""

import json
import shlex
import subprocess
import sys

import pytest
from made_scenarios import INPUTS, RECIPES, read_files

from trafficmbrl.cli.scenario import app
from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.build_directory import open_build_directory


def run_command(*arguments):
    app(
        [str(argument) for argument in arguments], exit_on_error=False, result_action="return_value"
    )


def test_list_gives_sizes_and_licences(capsys):
    run_command("list", "--json")
    scenarios = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert [row["signals"] for row in scenarios.values()] == [16, 1, 3, 8, 16, 1, 21, 7]
    assert scenarios["cologne3"]["vehicles"] == 2856
    assert scenarios["ingolstadt7"]["licence"] == "GPL-3.0"
    run_command("list")
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "cologne8 8 2,046 3,600 CC BY-NC-SA 3.0" in rows


def test_the_examples_are_what_their_recipes_make(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs").symlink_to(INPUTS)
    for line in (RECIPES / "README.md").read_text().splitlines():
        if line.startswith("trafficmbrl scenario ") and "--out examples/" in line:
            run_command(*shlex.split(line)[2:])
    examples = sorted(directory.name for directory in (RECIPES / "examples").iterdir())
    printed = capsys.readouterr().out.splitlines()
    assert sorted(printed) == [f"{tmp_path}/examples/{name}/{name}.sumocfg" for name in examples]
    for name in examples:
        assert read_files(tmp_path / "examples" / name) == read_files(RECIPES / "examples" / name)


def test_from_counts_prints_its_scenario(tmp_path, capsys):
    crossroads = RECIPES / "examples" / "crossroads" / "crossroads.sumocfg"
    run_command(
        "from-counts", crossroads, INPUTS / "crossroads.counts.csv", "--out", tmp_path / "am"
    )
    assert capsys.readouterr().out == f"{tmp_path}/am/am.sumocfg\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grid 2 2 --dials --lanes 2 --out new", "--dials fixes"),
        ("grid 2 2 --lanes 0 --out new", "lanes must be between 1 and 5, not 0"),
        ("grid 1 1 --out .", "already exists"),
        ("grid 1 1 --out mine.txt", "already exists"),
        ("grid 1 1 --out mine.txt/new", "mine.txt/new can't be written: Not a directory"),
        ("grid 1 1 --out a,b", "comma"),
        ("from-osm town.osm --out new", "town.osm: No such file"),
        ("from-cityflow . mine.txt --out new", "Is a directory"),
        ("from-cityflow mine.txt mine.txt --out new", "mine.txt is not UTF-8"),
        ("from-counts colone8 mine.txt --out new", "Did you mean cologne8"),
    ],
)
def test_invalid_input_changes_no_file(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_bytes(b"\xff")
    with pytest.raises(InputError, match=message):
        run_command(*arguments.split())
    assert read_files(tmp_path) == {"mine.txt": b"\xff"}


def test_a_failure_while_publishing_removes_what_was_written(tmp_path):
    with (
        pytest.raises(InputError, match="missing"),
        open_build_directory(tmp_path / "a" / "b") as build,
    ):
        build.publish([build.write_xml("first.xml", "routes", []), "missing.xml"], {}, end_s=60)
    assert not any(tmp_path.iterdir())


def test_help_needs_no_heavy_library():
    code = "import sys, trafficmbrl.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "pydantic", "ray", "scipy", "sumolib", "torch"} & set(loaded)
