"""Model real detectors: their placement, their state and the traffic estimated from them."""
