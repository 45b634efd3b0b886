"""Reads turning counts in SUMO's own format: `edgeRelation` elements inside `interval` elements."""

from pathlib import Path
from xml.parsers import expat

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.turning_counts.cells import Cell
from trafficmbrl.scenario.making.turning_counts.labels import Label
from trafficmbrl.scenario.making.turning_counts.notes import Notes
from trafficmbrl.scenario.making.turning_counts.records import Record, Timing


def read_edge_relations(path: Path, notes: Notes) -> list[Record]:
    records: list[Record] = []
    intervals: list[Timing] = []
    parser = expat.ParserCreate()

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        location = f"{path}, line {parser.CurrentLineNumber}"

        def get_cell(name: str) -> Cell:
            if name not in attributes:
                raise InputError(f"{location}: <{tag}> has no '{name}' attribute.")
            return Cell(location, name, attributes[name].strip())

        if tag == "interval":
            intervals.append(Timing(get_cell("begin"), get_cell("end")))
        elif tag == "edgeRelation":
            if not intervals:
                raise InputError(f"{location}: <edgeRelation> is not inside an <interval>.")
            via = (Cell(location, "via", edge) for edge in attributes.get("via", "").split())
            count, edges = get_cell("count"), (get_cell("from"), *via, get_cell("to"))
            records.append(Record(count, count.parse(_parse_number), Label(), intervals[-1], edges))
            for name in attributes.keys() - {"from", "via", "to", "count"}:
                notes.add("Dropped attributes", name)
        elif intervals:
            notes.add("Dropped elements", f"<{tag}>")

    def end_element(tag: str) -> None:
        if tag == "interval":
            intervals.pop()

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    try:
        parser.Parse(path.read_bytes(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    if not records:
        raise InputError(f"{path} has no <edgeRelation> elements.")
    return records


def _parse_number(text: str) -> float:
    """XML has no digit grouping, so 1.234 is not ambiguous."""
    try:
        if 0 <= (number := float(text)) < 1e9:
            return number
    except ValueError:
        pass
    raise ValueError("is not a number of vehicles")
