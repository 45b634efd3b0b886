"""Abstract models of an MDP."""
