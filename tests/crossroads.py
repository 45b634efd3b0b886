"""A small junction for tests, whose program, demand and options each test can choose.

The west arm has a side road and a left-turn pocket. Without crossings, links 0-2 come from the
north, 3-5 from the east, 6-8 from the south and 9-11 from the west (right, through, left).
"""

import subprocess
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import libsumo
import numpy as np

from trafficmbrl import Controller, Settings
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runs.files import save_regions
from trafficmbrl.runs.model_files import save_world_model
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runs.storage import RunStorage
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.signals.region import find_regions
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode, start_inspection
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.training.request import TrainingRequest

NODES = """<nodes>
<node id="C" x="0" y="0" type="{kind}"/> <node id="N" x="0" y="300"/> <node id="S" x="0" y="-300"/>
<node id="E" x="300" y="0"/> <node id="W" x="-300" y="0"/> <node id="pocket" x="-40" y="0"/>
<node id="merge" x="-120" y="0" type="priority"/> <node id="side" x="-120" y="-100"/>
</nodes>"""
EDGES = """<edges>
<edge id="NC" from="N" to="C"/> <edge id="CN" from="C" to="N"/> <edge id="SC" from="S" to="C"/>
<edge id="CS" from="C" to="S"/> <edge id="EC" from="E" to="C"/> <edge id="CE" from="C" to="E"/>
<edge id="far" from="W" to="merge" priority="2"/>
<edge id="lane" from="side" to="merge" priority="1"/>
<edge id="mid" from="merge" to="pocket" priority="2"/>
<edge id="WC" from="pocket" to="C" numLanes="2"/>
<edge id="CW" from="C" to="W" shape="0,0 -20,2 -300,2"/>
</edges>"""
CONNECTIONS = """<connections>
<connection from="WC" to="CS" fromLane="0" toLane="0"/>
<connection from="WC" to="CE" fromLane="0" toLane="0"/>
<connection from="WC" to="CN" fromLane="1" toLane="0"/>
</connections>"""

PLAN = [
    ("GGgrrrGGgrrr", 30),
    ("yyyrrryyyrrr", 4),
    ("rrrrrrrrrrrr", 2),
    ("rrrGGgrrrGGg", 25),
    ("rrryyyrrryyg", 3),
    ("rrrrrrrrrrrG", 6),
    ("rrrrrrrrrrry", 3),
    ("rrrrrrrrrrrr", 1),
]
TRIPS = {
    ("NC", "CS"): 0.07,
    ("SC", "CN"): 0.07,
    ("NC", "CE"): 0.015,
    ("SC", "CE"): 0.02,
    ("EC", "CW"): 0.08,
    ("far", "CE"): 0.07,
    ("far", "CN"): 0.03,
    ("lane", "CS"): 0.015,
}


def format_flows(trips=TRIPS, end=600, vehicle_type="DEFAULT_VEHTYPE"):
    """Return `flow` elements. `trips` maps two edges to a departure probability per second."""
    return "".join(
        f'<flow id="{source}-{target}" from="{source}" to="{target}" begin="0" end="{end}" '
        f'probability="{probability}" departSpeed="max" type="{vehicle_type}"/>'
        for (source, target), probability in trips.items()
    )


def format_program(stages=PLAN, kind="static", name="test", parameters=""):
    """Return a `tlLogic` element. A stage is a state, its seconds, and any further attributes."""
    phases = "".join(
        f'<phase state="{state}" duration="{duration_s}" {" ".join(extra)}/>'
        for state, duration_s, *extra in stages
    )
    return f'<tlLogic id="C" type="{kind}" programID="{name}">{phases}{parameters}</tlLogic>'


def write_scenario(
    directory, routes=None, additional=None, options=None, kind="traffic_light", netconvert=()
):
    """Build the crossroads, and return its configuration file. An option of None is omitted."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "n.nod.xml").write_text(NODES.format(kind=kind))
    (directory / "n.edg.xml").write_text(EDGES)
    (directory / "n.con.xml").write_text(CONNECTIONS)
    command = [distribution("eclipse-sumo").locate_file("sumo/bin/netconvert"), "-X", "never"]
    command += ["-n", "n.nod.xml", "-e", "n.edg.xml", "-x", "n.con.xml", "-o", "net.net.xml"]
    command += ["--no-turnarounds", *netconvert]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    (directory / "demand.rou.xml").write_text(
        f"<routes>{format_flows() if routes is None else routes}</routes>"
    )
    additional = format_program() if additional is None else additional
    (directory / "more.add.xml").write_text(f"<additional>{additional}</additional>")
    config_options = {
        "net-file": "net.net.xml",
        "route-files": "demand.rou.xml",
        "additional-files": "more.add.xml",
        "end": 600,
        **(options or {}),
    }
    elements = "".join(
        f'<{name} value="{value}"/>' for name, value in config_options.items() if value is not None
    )
    (directory / "cross.sumocfg").write_text(f"<configuration>{elements}</configuration>")
    return directory / "cross.sumocfg"


@contextmanager
def open_sumo(config, output_directory, seed=1):
    """Start SUMO in this process, and yield `libsumo`."""
    start_sumo(config, seed, output_directory)
    try:
        yield libsumo
    finally:
        libsumo.close()


def load_scenario_regions(config, output_directory, settings=None):
    with open_sumo(config, output_directory) as sumo:
        return find_regions(read_network(sumo), settings or Settings())[0]


def run_controller(sumo, controller, until_s, attach_at_s=0):
    """Attach `controller` at `attach_at_s`, and simulate up to `until_s`."""
    while sumo.simulation.getTime() < attach_at_s:
        sumo.simulationStep()
    controller.attach(sumo)
    while sumo.simulation.getTime() < until_s:
        controller.step()
        sumo.simulationStep()


def write_arterial(directory, signals=2, block_m=80, **traffic):
    """Build a row of signals that are within each other's sensing range."""
    streets = Streets(lanes=1, block_m=block_m, pocket_m=0)
    demand = Traffic(**{"entry_vehicles_per_h": 500, "side_street_share": 0.4, **traffic})
    return make_grid(
        1, signals, Path(directory) / "arterial", streets, demand, Timeline(duration_s=900)
    )


def write_run(directory, config, weights, settings=None):
    """Write a run directory for `weights`, with local models of one recording, without Ray."""
    settings = settings or Settings()
    model = InfluenceModel(start_inspection(config, settings).result().regions, settings)
    job = EpisodeJob(config, settings, FIRST_SUMO_SEED, weights, records=True)
    model.refit(start_episode(job).result().recording, np.random.default_rng(0))
    directory.mkdir(parents=True)
    run, seeds = (
        RunWriter(RunStorage(directory, directory), settings),
        {"run": 0, "verdict": [FIRST_SUMO_SEED + 1]},
    )
    entries = TrainingRequest([config], settings, None, None, None, None).build_scenario_entries()
    run.update_manifest(**entries, seeds=seeds, controller="policy 1")
    run.log("start", 0, 0)
    save_regions(directory, model.regions)
    save_world_model(directory, model)
    run.save_controller(Controller(weights, settings))
    return directory
