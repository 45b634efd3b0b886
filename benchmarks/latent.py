"""Trains in a latent model, in one process, from a given number of SUMO episodes.

python benchmarks/latent.py losses [SCENARIO...] [--seeds 3]
python benchmarks/latent.py hours [SCENARIO] [--episodes 1 2 4] [--seeds 3]

`losses` fits each of the five to the same recordings. `hours` records, fits and learns in turns,
and model_free.py is its baseline. Every recording explores. Seed n is tested on SUMO seed 101 + n.
"""

import argparse
import json
import time
from copy import deepcopy
from typing import get_args

import numpy as np

from trafficmbrl import Settings
from trafficmbrl.models.latent.dataset import SequenceDataset
from trafficmbrl.models.latent.model import EVALUATION_MOVEMENT_COUNT, LatentModel
from trafficmbrl.models.latent.network import LatentNetwork
from trafficmbrl.models.latent.quality import compute_explained_variance, compute_horizon_errors
from trafficmbrl.models.latent.trainer import iterate_update_progress
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.settings import Loss
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode, start_inspection
from trafficmbrl.training.actor import Actor, RoundRequest, ShardAssignment
from trafficmbrl.training.evaluation_scheduler import EXPLORATION_TEMPERATURE
from trafficmbrl.training.learner import Learner

UPDATE_COUNT, DECISION_COUNT = 1800, 700_000
LOSS_UPDATE_COUNT, LOSS_DECISION_COUNT = 600, 400_000
LOSS_EPISODE_COUNT, HORIZON = 2, 8


def run_sumo_episode(config, settings, seed, weights, records=False, temperature=0):
    job = EpisodeJob(config, settings, seed, weights, records, temperature=temperature)
    return start_episode(job).result()


def record_exploration(config, settings, seeds, weights):
    """Return one recorded episode per seed, with actions sampled from the policy."""
    return [
        run_sumo_episode(config, settings, seed, weights, True, EXPLORATION_TEMPERATURE)
        for seed in seeds
    ]


def train_policy(model, learner, decision_count, seed):
    """Train `learner` in `model` for `decision_count` further decisions."""
    actor = Actor(model.regions, model.settings)
    (model_params,) = model.build_shard_params([range(len(model.regions))])
    assignment = ShardAssignment(model.regions, [len(model.regions)], model_params)
    initial_decision_count = learner.decision_count
    while (progress := (learner.decision_count - initial_decision_count) / decision_count) < 1:
        request = RoundRequest(
            learner.weights, learner.version, (seed, learner.version), progress, assignment, 1
        )
        learner.aggregate(actor.learn(request))
        assignment = None


def compare_losses(config, seed):
    """Yield the heuristic's delay, and then the delay and model errors under each loss."""
    settings = Settings.from_dict({"model": "latent", "latent": {"ensemble": 1}})
    base_model = LatentModel(start_inspection(config, settings).result().regions, settings)
    rng = np.random.default_rng(seed)
    initial_learner = Learner(rng)
    seeds = FIRST_SUMO_SEED + 100 * seed + np.arange(LOSS_EPISODE_COUNT)
    training_episodes = record_exploration(
        config, settings, seeds, initial_learner.heuristic.weights
    )
    test_episode = run_sumo_episode(
        config, settings, 101 + seed, initial_learner.heuristic.weights, True
    )
    yield {"loss": "none: the heuristic", "delay_s": round(test_episode.delay_s, 2)}
    for episode in training_episodes[:-1]:
        base_model.add(episode.recording)
    base_model.refit(training_episodes[-1].recording, rng)
    dataset = SequenceDataset(test_episode.recording, base_model.topology)
    batch = dataset.sample_batch(EVALUATION_MOVEMENT_COUNT, HORIZON, rng, held_out=None)
    for loss in get_args(Loss):
        model, learner, start_s = (
            deepcopy(base_model),
            deepcopy(initial_learner),
            time.process_time(),
        )
        model.settings = Settings.from_dict(
            {"model": "latent", "latent": {"ensemble": 1, "loss": loss}}
        )
        model.fit_dynamics(iterate_update_progress(LOSS_UPDATE_COUNT), rng)
        fit_s, network = time.process_time() - start_s, LatentNetwork.from_arrays(model.network)
        train_policy(model, learner, LOSS_DECISION_COUNT, seed)
        weights = learner.get_latest_candidate().weights
        yield {
            "loss": loss,
            "delay_s": round(run_sumo_episode(config, settings, 101 + seed, weights).delay_s, 2),
            "reward_error": round(compute_horizon_errors(network, batch, 1, rng).reward[-1], 3),
            "kept_variance": round(compute_explained_variance(network, batch), 3),
            "fit_s": round(fit_s, 1),
        }


def measure_sample_efficiency(config, seed, episode_counts):
    """Yield the delay after each of the cumulative `episode_counts`."""
    settings = Settings.from_dict({"model": "latent"})
    model = LatentModel(start_inspection(config, settings).result().regions, settings)
    rng = np.random.default_rng(seed)
    learner, simulated_s = Learner(rng), 0
    for count in episode_counts:
        seeds = FIRST_SUMO_SEED + 100 * seed + np.arange(model.recording_count, count)
        new_episodes = record_exploration(
            config, settings, seeds, learner.get_latest_candidate().weights
        )
        for episode in new_episodes[:-1]:
            model.add(episode.recording)
        model.refit(new_episodes[-1].recording, rng)
        model.fit_dynamics(iterate_update_progress(UPDATE_COUNT), rng)
        train_policy(model, learner, DECISION_COUNT, seed)
        simulated_s += sum(episode.duration_s for episode in new_episodes)
        delay_s = run_sumo_episode(
            config, settings, 101 + seed, learner.get_latest_candidate().weights
        ).delay_s
        yield {"hours": round(simulated_s / 3600, 1), "delay_s": round(delay_s, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["losses", "hours"])
    parser.add_argument("scenarios", nargs="*", default=["cologne8"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, nargs="+", default=[1, 2, 4])
    args = parser.parse_args()
    for seed in range(args.seeds):
        for scenario in args.scenarios:
            config = find_scenario(scenario)
            is_losses = args.study == "losses"
            for row in (
                compare_losses(config, seed)
                if is_losses
                else measure_sample_efficiency(config, seed, args.episodes)
            ):
                print(json.dumps({"scenario": config.stem, "seed": seed, **row}), flush=True)


if __name__ == "__main__":
    main()
