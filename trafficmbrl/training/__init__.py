"""The training loop: actors, the learner, and evaluation and model selection in SUMO."""
