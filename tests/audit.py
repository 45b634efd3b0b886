"""Checks a signal's logged states against its limits, using none of the package's code."""

import xml.etree.ElementTree as ET
from itertools import groupby, pairwise

LOG_STATES = '<timedEvent type="SaveTLSStates" dest="states.xml"/>'


def read_logged_states(directory, signal="C"):
    """Return (time, state) for each step, from SUMO's log."""
    rows = ET.parse(directory / "states.xml").getroot()
    return [(float(row.get("time")), row.get("state")) for row in rows if row.get("id") == signal]


def find_spans(states, key=lambda state: state):
    """Return (value, start, end) of each run of equal keys, except the two incomplete ends."""
    starts = [(value, next(rows)[0]) for value, rows in groupby(states, lambda row: key(row[1]))]
    return [(current[0], current[1], successor[1]) for current, successor in pairwise(starts[1:])]


def find_link_spans(states, link):
    """Return the spans of one link's letter, with both greens as `g`."""
    return find_spans(states, lambda state: state[link].replace("G", "g"))


def find_violations(states, plan_states, yellow_s, clearance_s, min_green_s=5):
    """Return a message for each violation. `yellow_s` and `clearance_s` are indexed by link."""

    def select_links(state, letters):
        return {link for link, letter in enumerate(state) if letter in letters}

    violations = {
        f"{state} is not part of any planned state"
        for _, state in states
        if not any(
            select_links(state, "Gg") <= select_links(planned, "Gg")
            and select_links(state, "G") <= select_links(planned, "G")
            for planned in plan_states
        )
    }
    by_link = [find_link_spans(states, link) for link in range(len(plan_states[0]))]
    for link, spans in enumerate(by_link):
        concurrent = set().union(*(select_links(s, "Gg") for s in plan_states if s[link] in "Gg"))
        foe_starts = [
            start
            for foe, foe_spans in enumerate(by_link)
            for letter, start, _ in foe_spans
            if foe not in concurrent and letter == "g"
        ]
        for (letter, start, end), (next_letter, _, next_end) in pairwise(spans):
            if letter != "g":
                continue
            if end - start < min_green_s - 1e-6:
                violations.add(f"short green on link {link} at {start}")
            if yellow_s[link] and (next_letter != "y" or next_end - end < yellow_s[link] - 1e-6):
                violations.add(f"short yellow on link {link} at {end}")
            if any(end <= foe_start < end + clearance_s[link] - 1e-6 for foe_start in foe_starts):
                violations.add(f"short clearance after link {link} at {end}")
    return sorted(violations)


# The limits of `crossroads.PLAN`, written as literals.
PLAN_YELLOW_S = [4, 4, 4, 3, 3, 3, 4, 4, 4, 3, 3, 3]
PLAN_CLEARANCE_S = [6, 6, 6, 3, 3, 3, 6, 6, 6, 3, 3, 4]
