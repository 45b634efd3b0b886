"""Set operations on SUMO's state strings, which have one letter for each link index."""

from collections.abc import Iterable
from functools import lru_cache
from math import floor
from typing import NamedTuple

EPSILON_S = 1e-6
GREEN, YELLOW, RED_AMBER = "Gg", "yY", "u"
STOP_LETTERS = "r" + YELLOW + RED_AMBER
_CACHE_SIZE = 2**15

type Links = frozenset[int]


class StateChange(NamedTuple):
    """The links that one change of state affects."""

    started: Links
    ended: Links
    upgraded: Links  # started, or went from permissive to protected
    downgraded: Links  # ended, or went from protected to permissive
    stopped: Links  # went from green or yellow to neither


@lru_cache(_CACHE_SIZE)
def select_links(state: str, letters: str) -> Links:
    """Return the indices at which `state` has one of `letters`."""
    return frozenset(index for index, letter in enumerate(state) if letter in letters)


@lru_cache(_CACHE_SIZE)
def compare_states(old: str, new: str) -> StateChange:
    """Return the links that change between `old` and `new`."""

    def select_gained(before: str, after: str, letters: str) -> Links:
        return select_links(after, letters) - select_links(before, letters)

    started, ended = select_gained(old, new, GREEN), select_gained(new, old, GREEN)
    return StateChange(
        started=started,
        ended=ended,
        upgraded=started | select_gained(old, new, "G"),
        downgraded=ended | select_gained(new, old, "G"),
        stopped=select_gained(new, old, GREEN + YELLOW),
    )


def is_substate(state: str, other: str) -> bool:
    """Return whether `other` has every green and every protected green of `state`."""
    return all(select_links(state, s) <= select_links(other, s) for s in (GREEN, "G"))


@lru_cache(_CACHE_SIZE)
def keep_links(state: str, links: Links) -> str:
    """Return `state` with every index that is not in `links` set to red."""
    return "".join(letter if index in links else "r" for index, letter in enumerate(state))


def merge_states(states: Iterable[str]) -> str:
    """Return the state that gives each link its most permissive letter in `states`."""
    return "".join(max(letters, key="rsoOgG".find) for letters in zip(*states, strict=True))


def is_below_limit(duration_s: float, limit_s: float, step_s: float) -> bool:
    """Compare `duration_s` with `limit_s` rounded down to whole steps, as SUMO may show it."""
    return duration_s + EPSILON_S < floor(limit_s / step_s + EPSILON_S) * step_s
