"""Decides at which junction of the network each compass movement was counted."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.making.turning_counts.geometry import Junction, RoadNetwork
from trafficmbrl.scenario.making.turning_counts.labels import parse_label
from trafficmbrl.scenario.making.turning_counts.notes import Notes, format_list
from trafficmbrl.scenario.making.turning_counts.records import Record

type Names = tuple[str, ...]


def convert_compass_legs(record: Record, network: RoadNetwork) -> Record:
    """Return a record whose `from` and `to` are compass points as a compass movement."""
    if len(record.edges) != 2 or any(network.net.hasEdge(cell.text) for cell in record.edges):
        return record
    labels = [parse_label(cell.text) for cell in record.edges]
    entry_deg, opposite_deg = (label.resolve_compass(is_leg=True).heading_deg for label in labels)
    is_travel = any(re.search(r"(?i)b$|bound", cell.text) for cell in record.edges)
    if entry_deg is None or opposite_deg is None or is_travel:
        return record
    turn_deg = 180 - (entry_deg - opposite_deg) % 360
    return record._replace(
        edges=(), label=record.label._replace(heading_deg=entry_deg, turn_deg=turn_deg)
    )


def assign_junctions(
    records: Sequence[Record],
    network: RoadNetwork,
    signal_options: Sequence[str],
    path: Path,
    notes: Notes,
) -> list[tuple[Record, Junction | None]]:
    """Pair each record with its junction, or with None if it names its edges.

    With `signal_options`, the records of the junctions that they do not name are dropped.
    """
    if all(record.edges for record in records):
        if signal_options:
            raise InputError(
                f"{path} names the edges of each movement, so --signal does not apply."
            )
        return [(record, None) for record in records]
    junctions_by_name, unnamed = _parse_signal_options(signal_options, network)
    sites_by_sheet = defaultdict(set)
    for record in records:
        sites_by_sheet[record.sheet_name].add(record.junction_names)

    @cache
    def get_names(junction_names: Names, sheet: str | None) -> Names:
        """Add the sheet's name if it is a junction's, or looks like one and no cell names any."""
        if not sheet or sheet in junction_names:
            return junction_names
        has_streets = re.search(r"[&@]| at | and ", sheet) and parse_label(sheet).has_unknown_words
        junction = network.find_junction(sheet)  # A sheet `1` may share its name with a bend.
        is_junction = sheet.casefold() in junctions_by_name or (
            junction and (junction.id in network.signal_ids or len(junction.entries) >= 3)
        )
        is_only_site = len(sites_by_sheet[sheet]) == 1
        is_added = (is_junction and is_only_site) or (has_streets and not junction_names)
        return (*junction_names, sheet) if is_added else junction_names

    sites: dict[Names, Record] = {}
    for record in records:
        if not record.edges:
            sites.setdefault(get_names(record.junction_names, record.sheet_name), record)
    junctions = _match_sites(sites, junctions_by_name, unnamed, network, path)
    for names in sites:
        if names not in junctions:
            notes.add("Dropped junctions that --signal does not name", " ".join(names) or "unnamed")
        elif junctions[names].id not in names:
            notes.add("Junctions", f"{' '.join(names) or 'the table'} is {junctions[names].id}")
    located: list[tuple[Record, Junction | None]] = []
    for record in records:
        if record.edges:
            located.append((record, None))
        elif junction := junctions.get(get_names(record.junction_names, record.sheet_name)):
            located.append((record, junction))
    return located


def _match_sites(
    sites: Mapping[Names, Record],
    junctions_by_name: Mapping[str, Junction],
    unnamed: Sequence[Junction],
    network: RoadNetwork,
    path: Path,
) -> dict[Names, Junction]:
    """Match by a NAME=ID option, then by the network's own names, then to `unnamed` in order."""
    all_names = [name for names in sites for name in names]
    if unknown := sorted(junctions_by_name.keys() - set(map(str.casefold, all_names))):
        hint = format_suggestion(unknown[0], all_names)
        raise InputError(f"--signal names '{unknown[0]}', which is not in {path}.{hint}")
    has_options = bool(junctions_by_name or unnamed)
    junctions: dict[Names, Junction] = {}
    unmatched = []
    for names in sites:
        named = next(filter(None, (junctions_by_name.get(n.casefold()) for n in names)), None)
        junction = named or next(filter(None, map(network.find_junction, names)), None)
        if not junction:
            unmatched.append(names)
        elif named or not has_options or junction in unnamed:
            junctions[names] = junction
    unused = [junction for junction in unnamed if junction not in junctions.values()]
    if not has_options and not junctions and len(main := network.list_main_junctions()) == 1:
        unused = main
    is_one_site = set().union(*unmatched) in map(set, unmatched)  # Tables may omit some names.
    if len(unused) == 1 and is_one_site:
        return junctions | dict.fromkeys(unmatched, unused[0])
    if len(unused) == len(unmatched):
        return junctions | dict(zip(unmatched, unused, strict=True))
    if unmatched and (unused or not has_options):
        raise _make_unmatched_error(sites[unmatched[0]], unmatched, network, not junctions)
    if unused:
        raise InputError(
            f"{path} has no counts at --signal {unused[0].id}. To move another junction's counts "
            "there, give --signal NAME=ID."
        )
    return junctions


def _parse_signal_options(
    signal_options: Sequence[str], network: RoadNetwork
) -> tuple[dict[str, Junction], list[Junction]]:
    """Return the junctions of the NAME=ID options by folded name, and those of the plain IDs."""
    junctions_by_name, unnamed = {}, []
    for option in signal_options:
        name, _, junction_id = (part.strip() for part in option.rpartition("="))
        if not (junction := network.find_junction(junction_id)):
            raise InputError(
                f"--signal {option}: the network has no signal or junction '{junction_id}'."
                f"{format_suggestion(junction_id, network.signal_ids)}"
            )
        if name:
            junctions_by_name[" ".join(name.casefold().split())] = junction
        else:
            unnamed.append(junction)
    return junctions_by_name, unnamed


def _make_unmatched_error(
    record: Record, unmatched: Sequence[Names], network: RoadNetwork, is_every_site: bool
) -> InputError:
    junction_ids = _sort_along_corridor(network.list_main_junctions())
    choices = format_list(junction_ids) or "any node"
    if not unmatched[0]:
        return InputError(
            f"{record.cell.location} does not say at which junction it was counted: it may be "
            f"{choices}. Give --signal ID, or add a column 'intersection'."
        )
    site_counts = Counter(name for names in unmatched for name in names)
    names = [min(names, key=site_counts.__getitem__) for names in unmatched if names]
    if is_every_site and len(names) == len(junction_ids):
        hint = "If the file lists the network's signals in that order, add"
    else:
        hint, junction_ids = "For each one to import, put its ID in", ["ID"] * len(names)
    options = (
        f"--signal {shlex.quote(f'{name}={junction_id}')}"
        for name, junction_id in zip(names, junction_ids, strict=True)
    )
    return InputError(
        f"{record.cell.location}: the intersection '{names[0]}' is not a signal, a junction or a "
        f"pair of streets of the network. It may be {choices}. {hint}: "
        f"{format_list(options, separator=' ')}"
    )


def _sort_along_corridor(junctions: Sequence[Junction]) -> list[str]:
    """Return the IDs from west to east, or from south to north if that extent is longer."""
    points = {j.id: min(node.getCoord()[:2] for node in j.nodes) for j in junctions}
    extents_m = [max(values) - min(values) for values in zip(*points.values(), strict=True)]
    return sorted(points, key=lambda key: points[key][extents_m.index(max(extents_m))])
