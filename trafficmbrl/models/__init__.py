"""The local models of a region, and the recordings that they are fitted to."""
