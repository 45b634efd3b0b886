"""Reinforcement-learning algorithms, which depend on neither Ray nor SUMO."""
