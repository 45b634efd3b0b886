"""Over generated counts, every layout gives the same scenario as the clean table."""

import datetime
import random
from itertools import pairwise, product
from typing import NamedTuple

import pytest
from counts_support import CROSSROADS, read_file, write_csv, write_workbook
from made_scenarios import read_files

from trafficmbrl import InputError
from trafficmbrl.scenario.making.counts import from_counts

EDGES = {
    **{"NBL": ("SC", "CW"), "NBT": ("SC", "CN"), "NBR": ("SC", "CE")},
    **{"SBL": ("NC", "CE"), "SBT": ("NC", "CS"), "SBR": ("NC", "CW")},
    **{"EBL": ("WC", "CN"), "EBT": ("WC", "CE"), "EBR": ("WC", "CS")},
    **{"WBL": ("EC", "CS"), "WBT": ("EC", "CW"), "WBR": ("EC", "CN")},
}
HEADINGS = {"N": "Northbound", "S": "Southbound", "E": "Eastbound", "W": "Westbound"}
LEGS = {"N": "South", "S": "North", "E": "West", "W": "East"}
TURNS = {"L": "Left", "T": "Thru", "R": "Right"}


class Survey(NamedTuple):
    starts: list[datetime.datetime]
    step: datetime.timedelta
    movements: list[str]
    cars: dict
    trucks: dict

    def list_cells(self):
        return product(self.starts, self.movements)

    def format_period(self, start):
        return f"{start:%H:%M}", f"{start + self.step:%H:%M}"

    def list_values(self, start, counts=None):
        return [(counts or self.cars)[start, movement] for movement in self.movements]


def generate_survey(seed, has_trucks):
    """Every third survey runs across midnight, and every third across noon."""
    rng = random.Random(seed)
    step = datetime.timedelta(minutes=rng.choice([5, 15, 30, 60]))
    hour = (24, 12, rng.randint(4, 19))[seed % 3]
    first = (
        datetime.datetime(2027, 1, 5) + datetime.timedelta(hours=hour) - step * rng.randint(1, 2)
    )
    starts = [first + step * index for index in range(rng.randint(3, 5))]
    movements = [h + "B" + t for h in rng.sample("NSEW", 4) for t in rng.choice(["LTR", "RTL"])]
    cells = list(product(starts, movements))
    cars = {cell: rng.choice([0, rng.randint(1, 9), rng.randint(10, 60)]) for cell in cells}
    trucks = {cell: rng.randint(0, 4) * has_trucks for cell in cells}
    return Survey(starts, step, movements, cars, trucks)


def write_clean(directory, survey):
    rows = [
        [*EDGES[m], start, start + survey.step, name, counts[start, m]]
        for start, m in survey.list_cells()
        for name, counts in (("car", survey.cars), ("truck", survey.trucks))
    ]
    return write_csv(directory, [["from", "to", "begin", "end", "class", "count"], *rows])


def make_long_rows(survey, headings, format_times):
    rows = ([*format_times(s), *EDGES[m], survey.cars[s, m]] for s, m in survey.list_cells())
    return [[*headings, "From edge", "To edge", "Volume"], *rows]


def write_merged_cells(directory, survey):
    rows = make_long_rows(survey, ["Begin", "End"], survey.format_period)
    for above, row in reversed(list(pairwise(rows))):
        shared_count = next(i for i in range(4) if row[i] != above[i])
        row[:shared_count] = [""] * shared_count
    return write_csv(directory, rows, ";", "cp1252")


def write_shuffled_starts(directory, survey):
    header, *rows = make_long_rows(survey, ["Start"], lambda s: [f"{s:%I:%M %p}"])
    random.Random(0).shuffle(rows)
    return write_csv(directory, [header, *rows], "\t", "utf-16")


def write_period_ends(directory, survey):
    rows = make_long_rows(survey, ["Period ending"], lambda s: survey.format_period(s)[1:])
    return write_csv(directory, rows)


def write_inclusive_ends(directory, survey):
    last = survey.step - datetime.timedelta(seconds=1)
    rows = make_long_rows(
        survey, ["Start Time", "End Time"], lambda s: [s.time(), (s + last).time()]
    )
    return write_workbook(directory, {"Sheet1": rows})


def write_inclusive_ranges(directory, survey):
    last = survey.step - datetime.timedelta(minutes=1)
    rows = make_long_rows(survey, ["Interval"], lambda s: [f"{s:%H:%M} - {s + last:%H:%M}"])
    return write_csv(directory, rows)


def write_day_first_dates(directory, survey):
    rows = make_long_rows(survey, ["Date", "Time"], lambda s: [f"{s:%d/%m/%Y}", f"{s:%H.%M}"])
    return write_csv(directory, rows, ";")


def write_utdf(directory, survey):
    minutes = survey.step.seconds // 60
    rows = [["Turning Movement Count", ""], [f"{minutes} Minute Counts", ""]]
    rows.append(["DATE", "TIME", "INTID", *survey.movements, "NBU"])
    for s in survey.starts:
        rows.append([f"{s:%m/%d/%Y}", f'="{s:%H%M}"', 6, *survey.list_values(s), "*", ""])
    return write_csv(directory, rows)


def write_two_header_rows(directory, survey):
    approaches, turns = ["Start Time"], [""]
    for index in range(0, 12, 3):
        approaches += [f"West Main St ({HEADINGS[survey.movements[index][0]]})", "", "", ""]
        turns += [*(TURNS[m[2]] for m in survey.movements[index : index + 3]), "App. Total"]
    rows = [["Site Code", 1234], [], [*approaches, "Int. Total"], [*turns, ""]]
    for start in survey.starts:
        values = survey.list_values(start)
        groups = ([*values[i : i + 3], sum(values[i : i + 3])] for i in range(0, 12, 3))
        rows.append([start.time(), *(value for group in groups for value in group), sum(values)])
    rows += [["Grand Total", *[999] * 17], ["Apprch %", *[33.3] * 17], ["PHF", *[0.912] * 17]]
    return write_workbook(directory, {"Counts": rows})


def write_centred_legs(directory, survey):
    legs = [f"From {LEGS[m[0]]}" if m[2] == "T" else "" for m in survey.movements]
    rows = [["", *legs], ["", *(m[2] for m in survey.movements)]]
    rows += [["-".join(survey.format_period(s)), *survey.list_values(s)] for s in survey.starts]
    return write_csv(directory, rows)


def write_periods_as_columns(directory, survey):
    rows = [["Direction", "Turn", *(f"{start:%H:%M}" for start in survey.starts)]]
    rows += [[m[:2], TURNS[m[2]], *(survey.cars[s, m] for s in survey.starts)] for m in EDGES]
    return write_csv(directory, rows)


def write_compass_legs(directory, survey):
    rows = [
        [*survey.format_period(s), EDGES[m][0][0], EDGES[m][1][1], survey.cars[s, m]]
        for s, m in survey.list_cells()
    ]
    return write_csv(directory, [["From", "To", "From leg", "To leg", "Count"], *rows])


def write_edge_relations(directory, survey):
    lines = ["<data>"]
    for start in survey.starts:
        begin_s = (start - datetime.datetime(2027, 1, 5)).total_seconds()
        lines.append(f'<interval begin="{begin_s:.2f}" end="{begin_s + survey.step.seconds}">')
        for m, (entry, exit_edge) in EDGES.items():
            count = survey.cars[start, m]
            lines.append(f'<edgeRelation from="{entry}" to="{exit_edge}" count="{count}"/>')
        lines.append("</interval>")
    (directory / "counts.xml").write_text("\n".join([*lines, "</data>"]))
    return directory / "counts.xml"


def write_class_columns(directory, survey):
    rows = [["from", "to", "begin", "end", "Cars", "HGVs", "Total"]]
    for s, m in survey.list_cells():
        counts = survey.cars[s, m], survey.trucks[s, m]
        rows.append([*EDGES[m], *survey.format_period(s), *counts, sum(counts)])
    return write_csv(directory, rows)


def write_class_rows(directory, survey):
    rows = [["Intersection", "Time", "Vehicle class", *survey.movements]]
    for start in survey.starts:
        rows.append(["C", f"{start:%H%M}", "Passenger cars", *survey.list_values(start)])
        rows.append(["", "", "Heavy vehicles", *survey.list_values(start, survey.trucks)])
    return write_csv(directory, rows)


def write_class_sheets(directory, survey):
    """The workbook of a video count: a summary, a sheet for each class, and their total."""
    totals = {cell: survey.cars[cell] + survey.trucks[cell] for cell in survey.cars}
    sheets = {"Summary": [["Study Name", "Main at 1st"], ["Start Time", survey.starts[0]]]}
    for name, counts in (
        ("Lights", survey.cars),
        ("Single-Unit Trucks", survey.trucks),
        ("Total Volume Class Breakdown", totals),
    ):
        firsts = [m if index % 3 == 0 else None for index, m in enumerate(survey.movements)]
        sheets[name] = [
            ["Leg", *(m and "Bus Station Rd" for m in firsts)],
            ["Direction", *(m and HEADINGS[m[0]] for m in firsts)],
            ["Start Time", *(TURNS[m[2]] for m in survey.movements)],
            *([start, *survey.list_values(start, counts)] for start in survey.starts),
        ]
    return write_workbook(directory, sheets)


def write_class_sections(directory, survey):
    """One table for all vehicles, and under it one for the heavy vehicles among them."""
    totals = {cell: survey.cars[cell] + survey.trucks[cell] for cell in survey.cars}
    rows = [["Intersection:", "Main St -- 1st Ave"], ["Date:", "1/5/2027"]]
    for title, counts in (
        ("ALL-VEHICLE VOLUMES", totals),
        ("HEAVY-VEHICLE VOLUMES", survey.trucks),
    ):
        rows += [
            [],
            [title],
            ["Time Period", *(f"{m[:2]} {TURNS[m[2]]}" for m in survey.movements)],
        ]
        rows += [[f"{s:%I:%M %p}", *survey.list_values(s, counts)] for s in survey.starts]
    return write_csv(directory, rows)


def write_three_header_rows(directory, survey):
    rows = [["TIME"], [""], [""]]
    for index, m in enumerate(survey.movements):
        rows[0] += [f"{LEGS[m[0]]} approach" if index % 3 == 0 else "", "", ""]
        rows[1] += [TURNS[m[2]], "", ""]
        rows[2] += ["Light", "Heavy", "Total"]
    for s in survey.starts:
        pairs = zip(survey.list_values(s), survey.list_values(s, survey.trucks), strict=True)
        rows.append([f"{s:%H:%M}", *(value for pair in pairs for value in (*pair, sum(pair)))])
    return write_csv(directory, rows)


def write_open_data_columns(directory, survey):
    names = [
        f"{LEGS[m[0]][0]}_appr_{name}_{m[2]}".lower()
        for name in ("cars", "truck")
        for m in survey.movements
    ]
    rows = [["_id", "count_id", "count_date", "location_name", "start_time", "end_time", *names]]
    for index, s in enumerate(survey.starts):
        times = f"{s:%Y-%m-%d %H:%M:%S}-05", f"{s + survey.step:%Y-%m-%dT%H:%M:%S}-05:00"
        values = *survey.list_values(s), *survey.list_values(s, survey.trucks)
        rows.append([index, 77, "2027-01-05", "King St / Bay St", *times, *values])
    return write_csv(directory, rows)


def write_open_data_rows(directory, survey):
    rows = [["study_name", "datetime_bin", "classification", "leg", "movement", "volume"]]
    for s, m in survey.list_cells():
        for name, counts in (("Lights", survey.cars), ("Trucks", survey.trucks)):
            if counts[s, m] or name == "Lights":
                rows.append(["King / Bay", s, name, LEGS[m[0]][0], TURNS[m[2]], counts[s, m]])
    return write_csv(directory, rows)


LAYOUTS_HAVE_TRUCKS = {
    write_merged_cells: False,
    write_shuffled_starts: False,
    write_period_ends: False,
    write_inclusive_ends: False,
    write_inclusive_ranges: False,
    write_day_first_dates: False,
    write_utdf: False,
    write_two_header_rows: False,
    write_centred_legs: False,
    write_periods_as_columns: False,
    write_compass_legs: False,
    write_edge_relations: False,
    write_class_columns: True,
    write_class_rows: True,
    write_class_sheets: True,
    write_class_sections: True,
    write_three_header_rows: True,
    write_open_data_columns: True,
    write_open_data_rows: True,
}


@pytest.mark.parametrize("write_layout", LAYOUTS_HAVE_TRUCKS, ids=lambda writer: writer.__name__)
def test_layout_gives_the_counts_of_the_clean_table(write_layout, tmp_path):
    for seed in range(6):
        survey = generate_survey(seed, LAYOUTS_HAVE_TRUCKS[write_layout])
        expected, _ = read_file(write_clean(tmp_path, survey))
        expected_total = sum(survey.cars.values()) + sum(survey.trucks.values())
        assert sum(sum(count.by_class.values()) for count in expected) == expected_total
        assert read_file(write_layout(tmp_path, survey))[0] == expected, f"seed {seed}"


@pytest.mark.parametrize("has_trucks", [False, True])
def test_layouts_give_the_files_of_the_clean_table(has_trucks, tmp_path):
    survey = generate_survey(6, has_trucks)
    expected = from_counts(CROSSROADS, write_clean(tmp_path, survey), tmp_path / "clean" / "s")
    for write_layout in (w for w, value in LAYOUTS_HAVE_TRUCKS.items() if value == has_trucks):
        output_directory = tmp_path / write_layout.__name__ / "s"
        from_counts(CROSSROADS, write_layout(tmp_path, survey), output_directory)
        assert read_files(output_directory) == read_files(expected.parent), write_layout.__name__


def test_approaches_centred_over_unequal_groups_are_refused(tmp_path):
    rows = [
        ["", "", "Northbound", "", "Eastbound", "", "", "Westbound", ""],
        ["", "L", "T", "R", "L", "T", "L", "T", "R"],
        ["07:00-07:15", *range(1, 9)],
    ]
    with pytest.raises(InputError, match="groups of unequal width"):
        read_file(write_csv(tmp_path, rows))
