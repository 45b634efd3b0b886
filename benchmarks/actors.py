"""Measures how learning scales with the number of actors, on stored recordings and without SUMO.

python benchmarks/actors.py RUN [--actors 1 2 4 8 16] [--seconds 20]
python benchmarks/actors.py RUN --shards 2 100 [--decisions 20000000]

The first gives decisions a second, and the learner's time and bytes for each round. The second
learns from as many decisions in each number of shards, held by two actors, and scores it in SUMO.
"""

import argparse
import json
import math
import pickle
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from training import measure_mean_delay_s

from trafficmbrl import Controller, Settings
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.runtime.cluster import open_cluster
from trafficmbrl.training.actor import RoundRequest
from trafficmbrl.training.actor_group import ActorGroup
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.learner import Learner, partition_regions

WARM_UP_ROUND_COUNT = 3


def run_round(actor_group, learner, progress):
    """Run one round, and return its updates and the learner's CPU time in seconds."""
    while not actor_group.is_ready():
        time.sleep(0.005)
    start_s = time.thread_time()
    actor_group.start_round((learner.version,), progress)
    while not actor_group.is_round_over():
        pass
    learner.aggregate(updates := actor_group.take_updates())
    return updates, time.thread_time() - start_s


def measure_scaling(cluster, model, actor_count, duration_s):
    """Return throughput and traffic in synchronous mode, where every actor updates each round."""
    learner, budget = Learner(np.random.default_rng(0)), Budget(0, math.inf, 10**12)
    with closing(
        ActorGroup(cluster, actor_count, learner, model, budget, lambda *_, **__: None)
    ) as actor_group:
        for _ in range(WARM_UP_ROUND_COUNT):
            run_round(actor_group, learner, 0)
        start_s, initial_decision_count, times_s = time.monotonic(), learner.decision_count, []
        while time.monotonic() < start_s + duration_s:
            updates, learner_s = run_round(actor_group, learner, 0)
            times_s.append(learner_s)
        rate = (learner.decision_count - initial_decision_count) / (time.monotonic() - start_s)
        processes = psutil.Process().children(recursive=True)
        max_rss = max(
            process.memory_info().rss for process in processes if "Actor" in process.name()
        )
    request_bytes = actor_count * len(pickle.dumps(RoundRequest(learner.weights, 0, (0,), 0, None)))
    model_params = model.build_shard_params(partition_regions(len(model.regions), actor_count))
    return {
        "signals": len(model.regions),
        "actors": actor_count,
        "decisions_per_s": round(rate),
        "learner_ms": round(1000 * np.median(times_s), 1),
        "round_kb": round(
            (request_bytes + sum(len(pickle.dumps(update)) for update in updates)) / 1000
        ),
        "refit_kb": round(sum(len(pickle.dumps(params)) for params in model_params) / 1000),
        "actor_gib": round(max_rss / 2**30, 2),
    }


def measure_sharding(cluster, model, config, shard_count, decision_count):
    """Train two actors on `shard_count` shards, and return the policy's delay in SUMO."""
    values = model.settings.to_dict()
    model.settings = Settings.from_dict(
        values | {"learning": values["learning"] | {"shards": shard_count}}
    )
    learner, budget = Learner(np.random.default_rng(0)), Budget(0, math.inf, decision_count)
    with closing(
        ActorGroup(cluster, 2, learner, model, budget, lambda *_, **__: None)
    ) as actor_group:
        while learner.decision_count < decision_count:
            run_round(actor_group, learner, learner.decision_count / decision_count)
    delay_s = measure_mean_delay_s(
        config, Controller(learner.get_latest_candidate().weights, model.settings)
    )
    return {"shards": shard_count, "decisions": learner.decision_count, "delay_s": delay_s}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--actors", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--shards", type=int, nargs="+")
    parser.add_argument("--decisions", type=int, default=20_000_000)
    args = parser.parse_args()
    model = load_world_model(args.run)
    with open_cluster(None) as cluster:
        for count in args.shards or args.actors:
            if args.shards:
                (config,) = find_run_scenarios(args.run)
                metrics = measure_sharding(cluster, model, config, count, args.decisions)
            else:
                metrics = measure_scaling(cluster, model, count, args.seconds)
            print(json.dumps(metrics), flush=True)


if __name__ == "__main__":
    main()
