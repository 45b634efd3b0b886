"""Reads counts against small networks, without fitting routes to them."""

import csv
from functools import cache
from pathlib import Path

import openpyxl
import sumolib
from made_scenarios import RECIPES

from trafficmbrl.scenario.making.counts import read_counts
from trafficmbrl.scenario.making.turning_counts.notes import Notes
from trafficmbrl.scenario.making.turning_counts.options import CountOptions
from trafficmbrl.scenario.making.turning_counts.periods import format_time

CASES = Path(__file__).parents[2] / "cases" / "counts"
EXAMPLE = RECIPES / "examples" / "crossroads" / "crossroads.sumocfg"
# Junction C has the approaches NC, EC, SC and WC, and the exits CN, CE, CS and CW.
CROSSROADS = CASES / "other_networks" / "crossroads.net.xml"
ROUNDABOUT = CASES / "other_networks" / "roundabout.net.xml"


@cache
def load_network(path):
    return sumolib.net.readNet(str(path))


def read_file(path, network=CROSSROADS, **options):
    """Return the counts in a file, and the text of its notes."""
    notes = Notes()
    counts = read_counts(path, load_network(network), network, CountOptions(**options), notes)
    return counts, "\n".join(notes.format_lines())


def read_text(directory, text, network=CROSSROADS, **options):
    """Return the counts that are not zero by movement and period, and the text of the notes."""
    path = directory / ("counts.xml" if text.startswith("<") else "counts.csv")
    path.write_bytes(text.encode())
    counts, notes = read_file(path, network, **options)
    return {
        f"{' '.join(target.edge_ids) or target.name} {'-'.join(map(format_time, period))}": by_class
        for target, period, by_class in counts
        if by_class
    }, notes


def write_csv(directory, rows, delimiter=",", encoding="utf-8"):
    with (directory / "counts.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return directory / "counts.csv"


def write_workbook(directory, rows_by_sheet):
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in rows_by_sheet.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(directory / "counts.xlsx")
    return directory / "counts.xlsx"
