"""The code in the docs runs, and the documented settings match the schema."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import COMMAND
from crossroads import format_flows, write_scenario

import trafficmbrl
from trafficmbrl import Controller, Settings, check
from trafficmbrl.cli.main import app
from trafficmbrl.settings import Actuation, Latent, Learning, Rules, Sensors

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_the_python_on_a_page_runs(page, cross, heuristic, tmp_path):
    shutil.copytree(cross.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / cross.name).rename(tmp_path / "city.sumocfg")
    (tmp_path / "runs" / "city").mkdir(parents=True)
    Controller(heuristic, Settings()).save(tmp_path / "runs" / "city" / "controller.safetensors")
    program = [sys.executable, "-c", "\n".join(find_code_blocks(page, "python"))]
    process = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def find_commands(page):
    """Return the arguments of each literal command on `page`, skipping synopses of options."""
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    literal_lines = (line for line in lines if line.startswith("trafficmbrl ") and "[" not in line)
    return [shlex.split(line, comments=True)[1:] for line in literal_lines]


def test_every_documented_command_parses():
    documented = [arguments for page in PAGES for arguments in find_commands(page)]
    assert len(documented) > 20
    for arguments in documented:
        assert app.parse_args(arguments, exit_on_error=False)[0].__name__ != "help_print"


def test_the_guide_leads_from_a_network_to_a_report(tmp_path):
    """The scenario is short, and --steps replaces --minutes."""
    page = ROOT / "docs" / "guide.md"
    write_scenario(tmp_path, format_flows(end=200), options={"end": 200}).rename(
        tmp_path / "city.sumocfg"
    )
    (tmp_path / "rules.toml").write_text(find_code_blocks(page, "toml")[0])
    for arguments in find_commands(page):
        if "--minutes" in arguments:
            arguments[arguments.index("--minutes") :] = "--steps", "1000", "--workers", "1"
        process = subprocess.run(
            [COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
    assert "max-pressure" in (tmp_path / "results" / "report.html").read_text("utf-8")


def test_the_settings_page_is_complete_and_its_example_applies(tmp_path):
    page = ROOT / "docs" / "settings.md"
    defaults = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page.read_text(), re.MULTILINE))
    sections = Settings, Rules, Sensors, Actuation, Learning, Latent
    fields = {name: field for section in sections for name, field in section.model_fields.items()}
    section_names = {"signals", *(section.__name__.lower() for section in sections)}
    assert defaults.keys() == fields.keys() - section_names
    for name, default in defaults.items():
        assert not default[0].isdigit() or float(default) == fields[name].default
    (tmp_path / "rules.toml").write_text(find_code_blocks(page, "toml")[0])
    report = check("cologne8", tmp_path / "rules.toml")
    assert (list(report.left_alone), report.signals[0].phase_order) == (["32319828"], "barriers")


@pytest.mark.integration  # one benchmark needs the examples extra
def test_every_benchmark_can_be_imported():
    names = ", ".join(script.stem for script in ROOT.glob("benchmarks/*.py"))
    program = [sys.executable, "-c", f"import {names}"]
    process = subprocess.run(program, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_relative_links_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_public_functions_can_be_inspected():
    """Inspection evaluates annotations, so they can't use names imported only for mypy."""
    public = [getattr(trafficmbrl, name) for name in trafficmbrl.__all__]
    for function in filter(inspect.isfunction, public):
        assert "return" in inspect.get_annotations(function)
