"""`trafficmbrl scenario`: lists, generates and imports scenarios."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from trafficmbrl.cli.output import Flag
from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_dials, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.scenario.making.turning_counts.options import CountOptions

app = App(name="scenario", help="List, generate and import scenarios.")

Out = Annotated[Path, Parameter(help="A new or empty folder for the scenario.")]
FLATTENED = Parameter(name="*")


@app.command(name="list")
def list_catalogue(*, json: Flag = False) -> None:
    """List the built-in scenarios, with their sizes and licences.

    Parameters
    ----------
    json
        Print JSON in place of a table.
    """
    from rich.console import Console
    from rich.table import Column, Table

    from trafficmbrl.scenario.making.listing import list_scenarios

    scenarios = list_scenarios()
    if json:
        print(dumps([asdict(scenario) for scenario in scenarios], indent=2))
        return
    sizes = (Column(title, justify="right") for title in ("Signals", "Vehicles", "Duration (s)"))
    table = Table("Scenario", *sizes, "Licence", box=None)
    for row in scenarios:
        numbers = (f"{size:,}" for size in (row.signals, row.vehicles, row.duration_s))
        table.add_row(row.name, *numbers, row.licence)
    Console().print(table)


@app.command
def grid(
    rows: int,
    columns: int,
    *,
    out: Out,
    dials: Flag = False,
    streets: Annotated[Streets | None, FLATTENED] = None,
    traffic: Annotated[Traffic | None, FLATTENED] = None,
    timeline: Annotated[Timeline | None, FLATTENED] = None,
) -> None:
    """Generate a grid of signals, or with one row an arterial.

    Parameters
    ----------
    rows
        Number of east-west streets.
    columns
        Number of north-south streets.
    dials
        Make the traffic task of DIALS, which fixes every other option.
    """
    if not dials:
        print(make_grid(rows, columns, out, streets, traffic, timeline))
    elif streets or traffic or timeline:
        raise InputError("--dials fixes the streets and the demand. Give only the size and --out.")
    else:
        print(make_dials(rows, columns, out))


@app.command
def from_osm(
    extract: Path,
    *,
    out: Out,
    vehicles_per_h: float | None = None,
    left_hand: Flag = False,
    guess_signals: Flag = False,
    timeline: Annotated[Timeline | None, FLATTENED] = None,
) -> None:
    """Import an OpenStreetMap extract, with random trips as its demand.

    Parameters
    ----------
    extract
        An .osm or .osm.gz file.
    vehicles_per_h
        Base demand over the whole network. The default grows with the number of signals, and is
        lowered until a simulated hour flows.
    left_hand
        Traffic drives on the left.
    guess_signals
        Add signals at large junctions where the map has none.
    """
    from trafficmbrl.scenario.making import osm

    config = osm.from_osm(
        extract,
        out,
        vehicles_per_h=vehicles_per_h,
        timeline=timeline,
        left_hand=left_hand,
        guess_signals=guess_signals,
    )
    print(config)


@app.command
def from_cityflow(roadnet: Path, flow: Path, *, out: Out, duration_s: int | None = None) -> None:
    """Import a CityFlow scenario, keeping its light phases.

    Parameters
    ----------
    roadnet
        CityFlow's roadnet JSON file.
    flow
        CityFlow's flow JSON file.
    duration_s
        Length of the scenario. The default is an hour, or longer if the flows are.
    """
    from trafficmbrl.scenario.making import cityflow

    print(cityflow.from_cityflow(roadnet, flow, out, duration_s=duration_s))


@app.command
def from_counts(
    network: str,
    counts: Path,
    *,
    out: Out,
    seed: int = 0,
    options: Annotated[
        CountOptions | None, Parameter(name="*", negative=(), show_default=False)
    ] = None,
) -> None:
    """Build demand that matches turning counts.

    Parameters
    ----------
    network
        A .net.xml file, a .sumocfg file or the name of a built-in scenario.
    counts
        A CSV file, a workbook or SUMO's edgeRelation XML. Its movements are edges in the columns
        from and to, or compass movements such as NBL.
    seed
        The same seed gives the same vehicles.
    """
    from trafficmbrl.scenario.making import counts as counting

    print(counting.from_counts(network, counts, out, seed=seed, options=options))
