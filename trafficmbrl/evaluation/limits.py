"""Validates the size and the values of an evaluation request, without loading any file."""

from collections.abc import Callable, Iterable
from typing import Any

from trafficmbrl.errors import InputError
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED

MAX_EPISODES = 100_000
MAX_SCALE = 100


def validate_request(pair_count: int, seeds: Any, scales: Any) -> tuple[list[int], list[float]]:
    """Return the distinct seeds and scales. `pair_count` is scenarios times controllers."""
    seeds, scales = _list_distinct(seeds, int, "seeds"), _list_distinct(scales, float, "scales")
    if not (pair_count and seeds and scales):
        raise InputError("Give at least one scenario, one seed and one scale.")
    for seed in seeds:
        if not 0 <= seed < FIRST_SUMO_SEED:
            raise InputError(
                f"Seed {seed} is refused: runs train and validate, and baselines are tuned, on "
                f"seeds from {FIRST_SUMO_SEED:,}. Give seeds from 0 to {FIRST_SUMO_SEED - 1:,}."
            )
    for scale in scales:
        if not 0 < scale <= MAX_SCALE:
            raise InputError(f"A scale must be over 0 and at most {MAX_SCALE}, not {scale:g}.")
    if (episode_count := pair_count * len(seeds) * len(scales)) > MAX_EPISODES:
        raise InputError(f"That is {episode_count:,} episodes, and the limit is {MAX_EPISODES:,}.")
    return seeds, scales


def _list_distinct[T](values: Any, convert: Callable[[Any], T], name: str) -> list[T]:
    """Stop at the limit, since `values` may be a huge range. It may also be a single value."""
    distinct: dict[T, None] = {}
    for value in (
        values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    ):
        distinct[convert(value)] = None
        if len(distinct) > MAX_EPISODES:
            raise InputError(
                f"That is over {MAX_EPISODES:,} {name}, and the limit is {MAX_EPISODES:,} episodes."
            )
    return list(distinct)
