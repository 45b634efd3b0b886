"""The predictor of the traffic at a region's boundary, and the simulator that samples from it."""
