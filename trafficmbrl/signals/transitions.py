"""Schedule the change between each pair of phases: when each signal group ends and starts.

A schedule depends on its two phases alone. A clearance that outlasts it, such as a crossing's,
lengthens the hold of the new phase until no further change could violate it.

Times are in ticks. Arrays have the axes [old phase, new phase, signal group], and the last old
phase is all-red.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from trafficmbrl.signals.indications import BLINKING, PERMITTED, PROTECTED, RED
from trafficmbrl.signals.intergreens import SignalGroup
from trafficmbrl.signals.region import Region


class GroupLimits(NamedTuple):
    """The limits of one signal's G groups, in ticks."""

    movement_groups: np.ndarray  # [M] the group of each movement
    colours: np.ndarray  # [P, G]
    is_walk: np.ndarray  # [G]
    yellow: np.ndarray  # [G]
    clearance: np.ndarray  # [G] yellow and all-red
    red_amber: np.ndarray  # [G]
    min_walk: np.ndarray  # [G]
    ends_protection_with_yellow: np.ndarray  # [G]
    intergreen: np.ndarray  # [G, G] from the end of a green to the start of another
    lead: np.ndarray  # [G, G] from the start of a walk to that of a turn, or -inf
    interrupts: np.ndarray  # [G, G] see SignalGroup
    oncoming: np.ndarray  # [G, G] see SignalGroup


class ChangeSchedule(NamedTuple):
    """The changes between one signal's P phases, in ticks from the decision."""

    initial_colours: np.ndarray  # [P + 1, P, G] shown from the decision on
    end: np.ndarray  # [P + 1, P, G] when the green ends, or -inf if there is none to end
    red_amber: np.ndarray  # [P + 1, P, G] its duration
    release: np.ndarray  # [P + 1, P, G] when the new colour shows, or -inf if not released
    duration: np.ndarray  # [P + 1, P] until the new phase shows in full
    hold: np.ndarray  # [P + 1, P] from then to the earliest next change


def count_ticks(seconds: float | list[float] | np.ndarray, tick_s: float) -> np.ndarray:
    """Return `seconds` in ticks, rounded up."""
    return np.ceil(np.asarray(seconds, float) / tick_s - 1e-4) + 0.0


def build_group_limits(region: Region, colours: np.ndarray, tick_s: float) -> GroupLimits:
    """Return the limits of `region`, whose phases show `colours` [P, M]."""
    groups = region.signal_groups or [SignalGroup((i,)) for i in range(len(region.movements))]
    movement_groups = np.zeros(len(region.movements), int)
    for index, group in enumerate(groups):
        movement_groups[list(group.movements)] = index
    colours = colours[:, [group.movements[0] for group in groups]]
    is_green = colours >= PERMITTED
    conflicts = ~(is_green.T @ is_green)
    yellow_s, all_red_s = np.zeros((2, len(groups)))
    is_walk = np.ones(len(groups), bool)
    for index, movement in zip(movement_groups, region.movements, strict=True):
        yellow_s[index] = max(yellow_s[index], movement.yellow_s)
        clearance_s = min(movement.clearance_s, groups[index].max_clearance_s or np.inf)
        all_red_s[index] = max(all_red_s[index], clearance_s - movement.yellow_s)
        is_walk[index] &= movement.is_walked
        conflicts[index, movement_groups[list(movement.conflicts)]] = True

    intergreens_s, all_reds_s = np.zeros((2, *conflicts.shape))
    leads_s = np.full(conflicts.shape, -np.inf)
    interrupts, oncoming = np.zeros((2, *conflicts.shape), bool)
    for index, group in enumerate(groups):
        for row, values in (
            (intergreens_s[index], group.intergreens_s),
            (all_reds_s[index], group.all_reds_s),
            (leads_s[index], group.leads_s),
        ):
            row[list(values)] = list(values.values())
        conflicts[index, list(group.intergreens_s)] = True
        interrupts[index, list(group.interrupts)] = oncoming[index, list(group.oncoming)] = True
    np.fill_diagonal(conflicts, False)
    yellow = count_ticks(yellow_s, tick_s)
    all_reds = count_ticks(np.maximum(all_reds_s, all_red_s[:, None]), tick_s)
    intergreen = np.maximum(yellow[:, None] + all_reds, count_ticks(intergreens_s, tick_s))
    return GroupLimits(
        movement_groups=movement_groups,
        colours=colours,
        is_walk=is_walk,
        yellow=yellow,
        clearance=yellow + count_ticks(all_red_s, tick_s),
        red_amber=count_ticks([group.red_amber_s for group in groups], tick_s),
        min_walk=count_ticks([group.min_walk_s for group in groups], tick_s),
        ends_protection_with_yellow=np.array([g.ends_protection_with_yellow for g in groups]),
        intergreen=intergreen * conflicts,
        lead=count_ticks(leads_s, tick_s),
        interrupts=interrupts,
        oncoming=oncoming,
    )


def schedule_changes(
    limits: GroupLimits, min_greens: np.ndarray, allowed: np.ndarray
) -> ChangeSchedule:
    """Return the shortest legal change between each pair of phases.

    `min_greens` [P] is each phase's minimum duration, and `allowed` [P, P] says which may follow
    which. Within the shortest duration, greens end as late as they can, and then start as early.
    """
    all_red = np.full_like(limits.colours[:1], RED)
    old, new = np.broadcast_arrays(np.r_[limits.colours, all_red][:, None], limits.colours)
    is_demoted = (old == PROTECTED) & (new == PERMITTED)
    ends = _find_ending_groups(limits, old, new, is_demoted)
    is_released = new > np.where(ends, RED, old)
    starts = is_released & (new >= PERMITTED) & (ends | (old < PERMITTED))
    red_amber = limits.red_amber * starts
    # A green that is interrupted shows red in between, unless it only loses its protection.
    min_red = np.maximum(red_amber, starts & ~is_demoted)
    restart = np.maximum(limits.clearance, limits.yellow + min_red)
    # A turn that loses its protection without a yellow has that long to clear before foes start.
    yielding = np.where(limits.intergreen > 0, limits.yellow[:, None], 0)
    min_release = _add_and_maximize(_mask_times(is_demoted & ~ends, 0), yielding).clip(red_amber)

    def compute_releases(end: np.ndarray) -> np.ndarray:
        release = np.maximum(_add_and_maximize(end, limits.intergreen), end + restart)
        release = _mask_times(is_released, np.maximum(release, min_release))
        for _ in range(int(np.isfinite(limits.lead).any(axis=1).sum())):
            after_walks = _add_and_maximize(_mask_times(starts, release), limits.lead)
            release = np.maximum(release, _mask_times(starts, after_walks))
        return release

    def compute_duration(end: np.ndarray, release: np.ndarray) -> np.ndarray:
        return np.maximum(release, end + limits.yellow).max(axis=2).clip(0)

    end = _mask_times(ends, 0)
    duration = compute_duration(end, compute_releases(end))[..., None]
    lead = _add_and_maximize(_mask_times(starts, 0), limits.lead.T).clip(0) * starts
    latest_release = np.where(is_released, duration - lead, np.inf)
    latest_end = np.minimum(
        -_add_and_maximize(-latest_release, limits.intergreen.T),
        np.minimum(latest_release - restart, duration - limits.clearance),
    )
    end = _mask_times(ends, latest_end.clip(0) * ~limits.is_walk)
    for _ in range(len(limits.yellow)):
        turn_end = np.where(ends & (old == PERMITTED), end, np.inf)
        turn_end = -_add_and_maximize(-turn_end, _mask_times(limits.oncoming, 0))
        if (end <= turn_end).all():
            break
        end = np.minimum(end, turn_end)
    release = compute_releases(end)
    duration = compute_duration(end, release)
    release = np.where(is_released & (new < PERMITTED), duration[..., None], release)

    start = _mask_times(starts, release)
    earliest_release = np.maximum(
        _add_and_maximize(end, limits.intergreen), _add_and_maximize(start, limits.lead)
    )
    slack = _compute_time_to_release(release[:-1], duration[:-1] + min_greens, allowed)
    next_change = np.maximum(earliest_release - slack, start + limits.min_walk).max(axis=2)
    return ChangeSchedule(
        initial_colours=np.where(ends, old, np.minimum(old, new)),
        end=end,
        red_amber=red_amber,
        release=release,
        duration=duration,
        hold=np.maximum(next_change - duration, min_greens),
    )


def _find_ending_groups(
    limits: GroupLimits, old: np.ndarray, new: np.ndarray, is_demoted: np.ndarray
) -> np.ndarray:
    """Return which groups end, including those that the new phase starts again."""
    was_green = old >= PERMITTED
    ends = (was_green & (new < PERMITTED)) | ((old >= BLINKING) & (new < BLINKING))
    ends |= is_demoted & limits.ends_protection_with_yellow
    while True:
        starts = (new >= PERMITTED) & (ends | ~was_green)
        must_end = starts @ limits.interrupts | (ends & (old == PERMITTED)) @ limits.oncoming
        if not (was_green & must_end & ~ends).any():
            return ends
        ends |= was_green & must_end


def _compute_time_to_release(
    release: np.ndarray, duration: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Return [P, G]: the minimum time from a decision in each phase to each group's release."""
    is_step = (allowed & ~np.eye(len(allowed), dtype=bool))[..., None]
    direct = np.where(is_step & (release >= 0), release, np.inf)
    step_duration = np.where(is_step, duration[..., None], np.inf)
    times = direct.min(axis=1)
    while ((indirect := (step_duration + times).min(axis=1)) < times).any():
        times = np.minimum(times, indirect)
    return times


def _mask_times(condition: np.ndarray, times: np.ndarray | float) -> np.ndarray:
    """Return `times` where `condition` holds, and elsewhere -inf, which constrains nothing."""
    return np.where(condition, times, -np.inf)


def _add_and_maximize(times: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return the max-plus product: for each group b, the maximum of times[a] + delays[a, b]."""
    return reduce(np.maximum, (times[..., a, None] + row for a, row in enumerate(delays)))
