"""Name the columns of an observation. Those before WAIT are the sensors' traffic report."""

QUEUED_BINS_M = 0, 15, 60, 135
ARRIVING_BINS_S = 0, 2, 4, 6, 8, 10, 14, 18
FEATURES = (
    *(f"queued_{metres}m" for metres in QUEUED_BINS_M),
    *(f"arriving_{seconds}s" for seconds in ARRIVING_BINS_S),
    "nearest",
    "flow",
    "in_junction",
    "spilling",
    "held_upstream",
    "released_upstream",
    "wait",
    "green",
    "protected",
    "green_time",
    "exit_blocked",
    "exit_level",
    "exit_history",
    "present",
    "turn_speed",
    "sight",
    "fed_by_signal",
    "shares_lane",
    "clearance",
    "crossing",
)
QUEUED, ARRIVING = FEATURES.index("queued_0m"), FEATURES.index("arriving_0s")
NEAREST, FLOW, IN_JUNCTION, SPILLBACK, HELD_UPSTREAM, RELEASED_UPSTREAM, WAIT = range(12, 19)
GREEN, IS_PROTECTED, GREEN_TIME, EXIT_BLOCKED, EXIT_LEVEL, EXIT_HISTORY, PRESENT = range(19, 26)
SIGHT = FEATURES.index("sight")
