"""Enumerate the colours that a movement can show, as kernels and tables encode them."""

# From most to least restrictive. The last two are green.
RED, YELLOW, STOP_THEN_GO, BLINKING, DARK, PERMITTED, PROTECTED = range(7)
LETTERS = "rysoOgG"
