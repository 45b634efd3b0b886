"""Rewrites a command line so that parsing it takes linear time."""

import json
from collections.abc import Sequence
from itertools import groupby

_NUMBER_LIST_OPTIONS = ("--seeds", "--scales")
_MAX_UNPACKED_COUNT = 100


def pack_number_lists(arguments: Sequence[str]) -> list[str]:
    """Replace each long list of seeds or scales by one argument, a JSON list.

    cyclopts takes quadratic time in an option's argument count: minutes for 100,000 seeds.
    """
    packed: list[str] = []
    for is_option, group in groupby(arguments, lambda argument: argument.startswith("-")):
        values = list(group)
        is_number_list = not is_option and packed and packed[-1] in _NUMBER_LIST_OPTIONS
        is_long = len(values) > _MAX_UNPACKED_COUNT
        packed += [json.dumps(values)] if is_number_list and is_long else values
    return packed
