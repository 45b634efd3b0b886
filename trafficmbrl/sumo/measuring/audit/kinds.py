"""The kinds of violation, as results name them. docs/audit.md defines each one."""

CONFLICTING_GREENS = "conflicting greens"
SHORT_GREEN = "short green"
LONG_GREEN = "long green"
SHORT_YELLOW = "short yellow"
SHORT_RED_AMBER = "short red-and-amber"
SHORT_CLEARANCE = "short clearance"
SHORT_INTERGREEN = "short intergreen"
SHORT_ALL_RED = "short all-red"
YELLOW_TRAP = "yellow trap"
PROTECTED_WITHOUT_YELLOW = "protected turn ends without yellow"
SHORT_WALK = "short walk"
SHORT_PEDESTRIAN_CLEARANCE = "short pedestrian clearance"
SHORT_LEADING_INTERVAL = "short leading pedestrian interval"
WALK_INTO_TRAFFIC = "walk starts into running traffic"
BELOW_MIN_DUR = "phase shorter than minDur"
ABOVE_MAX_DUR = "phase longer than maxDur"
PHASE_ORDER = "phase out of order"
STARVED = "vehicle held at a red past the longest wait"
PEDESTRIAN_STARVED = "pedestrian held at a red past the longest wait"

# These have no duration: each occurrence is a violation, unless the plan has it on the same links.
FORBIDDEN = frozenset({YELLOW_TRAP, PROTECTED_WITHOUT_YELLOW, WALK_INTO_TRAFFIC})
