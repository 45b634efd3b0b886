"""Compass movements are matched to the edges of real junction shapes."""

import math

import pytest
from counts_support import ROUNDABOUT, read_file, read_text, write_workbook

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.programs import run_program

STREETS = {"N": "First Avenue", "S": "First Avenue", "E": "Main Street", "W": "Main Street"}


def build_network(directory, nodes, edges, **options):
    """`edges` are pairs of node names, which are single letters. Node C is a signal."""
    node_lines = (f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in nodes.items())
    edge_lines = (
        f'<edge id="{a}{b}" from="{a}" to="{b}" name="{STREETS.get(a, STREETS.get(b, "Lane"))}"/>'
        for a, b in edges
    )
    (directory / "nodes.xml").write_text(f"<nodes>{''.join(node_lines)}</nodes>")
    (directory / "edges.xml").write_text(f"<edges>{''.join(edge_lines)}</edges>")
    options |= {"node-files": "nodes.xml", "edge-files": "edges.xml", "output-file": "a.net.xml"}
    run_program("netconvert", options | {"tls.set": "C"}, directory, "test")
    return directory / "a.net.xml"


def build_star(directory, bearings_deg):
    nodes = {
        name: (200 * math.sin(math.radians(deg)), 200 * math.cos(math.radians(deg)))
        for name, deg in bearings_deg.items()
    }
    edges = [edge for name in nodes for edge in (name + "C", "C" + name)]
    return build_network(directory, nodes | {"C": (0, 0)}, edges)


def read_movements(directory, network, counts, **options):
    """Return the edges, or the name of what is absent, by the number counted."""
    text = f"Time,{','.join(counts)}\n7:00-8:00,{','.join(map(str, counts.values()))}"
    table, _ = read_text(directory, text, network, **options)
    return {by_class["passenger"]: key.rpartition(" ")[0] for key, by_class in table.items()}


def test_skewed_junction(tmp_path):
    network = build_star(tmp_path, {"N": 35, "E": 95, "S": 205, "W": 290})
    counts = {"NBL": 1, "NBT": 2, "NBR": 3, "NBU": 4, "SBL": 5, "WBR": 6}
    expected = {1: "SC CW", 2: "SC CN", 3: "SC CE", 4: "SC CS", 5: "NC CE", 6: "EC CN"}
    assert read_movements(tmp_path, network, counts) == expected


def test_diagonal_junction_needs_its_north(tmp_path):
    network = build_star(tmp_path, {"N": 45, "E": 135, "S": 225, "W": 315})
    counts = {"NBT": 1, "SBT": 2, "EBL": 3, "WBT": 4}
    with pytest.raises(InputError, match=r"line 2, column 'NBT'.*(SC or EC|EC or SC).*--north-deg"):
        read_movements(tmp_path, network, counts)
    expected = {1: "SC CN", 2: "NC CS", 3: "WC CN", 4: "EC CW"}
    assert read_movements(tmp_path, network, counts, north_deg=45) == expected
    assert read_movements(tmp_path, network, {"NET": 1, "SWT": 2, "SEL": 3, "NWT": 4}) == expected


def test_five_legs(tmp_path):
    network = build_star(tmp_path, {"N": 0, "E": 90, "S": 180, "V": 215, "W": 285})
    expected = {1: "SC CV", 2: "SC CW", 3: "SC CN", 4: "VC CN"}
    assert read_movements(tmp_path, network, {"NBL2": 1, "NBL": 2, "NBT": 3, "NEBT": 4}) == expected


def test_movements_that_a_tee_lacks(tmp_path):
    network = build_star(tmp_path, {"E": 90, "S": 180, "W": 270})
    counts = {"NBL": 50, "NBT": 2, "NBR": 40, "SBT": 0, "EBL": 0, "EBT": 30}
    expected = {50: "SC CW", 2: "NBT at C", 40: "SC CE", 30: "WC CE"}
    assert read_movements(tmp_path, network, counts) == expected
    with pytest.raises(InputError, match=r"column 'SBT': '80' counts a movement that junction C"):
        read_movements(tmp_path, network, counts | {"SBT": 80})


def test_roundabout(tmp_path):
    assert read_movements(tmp_path, ROUNDABOUT, {"SBR": 1, "SBL": 2, "SBU": 3}) == {
        1: "in_N ring_N out_W",
        2: "in_N ring_N ring_W ring_S out_E",
        3: "in_N ring_N ring_W ring_S ring_E out_N",
    }


@pytest.mark.parametrize("has_direct_turn", [False, True])
def test_slip_lane(tmp_path, has_direct_turn):
    nodes = {"C": (0, 0), "S": (0, -200), "a": (0, -40), "b": (40, 0), "E": (200, 0), "N": (0, 200)}
    deletion = "" if has_direct_turn else '<delete from="aC" to="Cb"/>'
    (tmp_path / "links.xml").write_text(f"<connections>{deletion}</connections>")
    edges = ["Sa", "aC", "ab", "Cb", "bE", "CN", "NC"]
    network = build_network(tmp_path, nodes, edges, **{"connection-files": "links.xml"})
    assert read_movements(tmp_path, network, {"NBT": 1, "NBR": 2}) == {1: "aC CN", 2: "Sa ab bE"}
    table, _ = read_text(tmp_path, "from,to,begin,end,count\nSa,bE,7:00,8:00,5", network)
    assert list(table) == ["Sa ab bE 07:00-08:00"]


def test_junctions_are_found_by_their_streets_or_by_option(tmp_path):
    network = build_star(tmp_path, {"N": 0, "E": 90, "S": 180, "W": 270})
    rows = [["Time", "NBL", "NBT"], ["7:00-8:00", 1, 2]]
    sheets = {"Oak & Elm": [rows[0], ["7:00-8:00", 30, 40]], "Main St @ First Ave": rows}
    path = write_workbook(tmp_path, sheets)
    with pytest.raises(InputError, match=r"sheet 'Oak & Elm', row 2.*--signal 'Oak & Elm=ID'"):
        read_file(path, network)
    for signal, expected, dropped in (("C", [2, 1], "Oak"), ("oak & elm=C", [40, 30], "Main")):
        counts, notes = read_file(path, network, signal=(signal,))
        assert [count.by_class["passenger"] for count in counts] == expected
        assert f"does not name: {dropped}" in notes
