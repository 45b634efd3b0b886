"""Tests of the finite MDPs against known answers, and of properties on random MDPs."""

import numpy as np
import pytest

from trafficmbrl import InputError
from trafficmbrl.abstraction import finite
from trafficmbrl.abstraction.finite import KINDS, MDP, Homomorphism, value_iteration

SEEDS = range(12)


def build_deterministic_mdp(successors, rewards, discount=0.5, durations=1):
    return MDP(np.eye(len(successors))[np.array(successors)], rewards, discount, durations)


def sample_mdp(rng, state_count, action_count=2, durations=1):
    rows = rng.dirichlet(np.full(state_count, 0.4), (state_count, action_count))
    rewards = rng.uniform(-1, 1, (state_count, action_count))
    return MDP(rows, rewards, rng.uniform(0.2, 0.95), durations)


def split_states(mdp, cells, rng, noise=0.0):
    """Return an MDP whose state i is a copy of the state `cells[i]`, perturbed by `noise`."""
    fractions = rng.uniform(0.1, 1, (len(cells), mdp.action_count, len(cells)))
    fractions /= (fractions @ np.eye(mdp.state_count)[cells])[..., cells]
    rows = mdp.transitions[cells][..., cells] * fractions + noise * rng.random(fractions.shape)
    rewards = mdp.rewards[cells] + noise * rng.normal(size=fractions.shape[:2])
    durations = mdp.durations[cells][..., cells]
    return MDP(rows / rows.sum(axis=2, keepdims=True), rewards, mdp.discount, durations)


def test_an_option_discounts_by_its_length():
    loop = build_deterministic_mdp([[0, 0]], [[1, 1.5]], durations=[[1, 3]])
    assert value_iteration(loop).tolist() == [[2, 1.5 + 2 / 8]]
    assert finite.action_values(loop, [1])[0, 1] == pytest.approx(1.5 / (1 - 1 / 8))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_optimal_values_are_the_limit_of_bellman_backups(seed):
    rng = np.random.default_rng(seed)
    mdp, values = sample_mdp(rng, 7, 3, rng.integers(1, 4, (7, 3))), np.zeros(7)
    for _ in range(600):
        values = mdp.backup(values).max(axis=1)
    assert value_iteration(mdp).max(axis=1) == pytest.approx(values)


def test_an_abstract_mdp_is_the_weighted_mean_of_its_states():
    mdp = build_deterministic_mdp([[2], [0], [2]], [[4], [8], [1]], durations=[[3], [1], [1]])
    abstract = finite.abstract_mdp(mdp, [0, 0, 1], [3, 1, 5])
    assert (abstract.rewards[:, 0].tolist(), abstract.transitions[0, 0].tolist()) == (
        [5, 1],
        [0.25, 0.75],
    )
    assert abstract.durations[0, 0] == pytest.approx([1, 3])


# The first two states are merged. The rest are absorbing, with optimal values 0, 2 and 2.
@pytest.mark.parametrize(
    ("kind", "successors", "rewards"),
    [
        ("model", [[2, 2], [2, 2]], [[1, 0], [1, 0]]),
        ("all_values", [[2, 2], [3, 2]], [[1, 0], [0, 0]]),
        ("best_values", [[2, 2], [4, 2]], [[1, 0], [0, 0]]),
        ("best_action_and_value", [[2, 2], [2, 2]], [[1, 0], [1, 0.5]]),
        ("best_action", [[2, 2], [2, 2]], [[1, 0], [2, 0]]),
        (None, [[2, 2], [2, 2]], [[1, 0], [0, 1]]),
    ],
)
def test_each_kind_implies_the_next_and_not_the_one_before(kind, successors, rewards):
    mdp = build_deterministic_mdp(
        [*successors, [2, 2], [3, 3], [4, 4]], [*rewards, [0, 0], [1, 1], [1, 0]]
    )
    satisfied = [name for name in KINDS if finite.is_abstraction(mdp, [0, 0, 1, 2, 3], name)]
    assert satisfied == (list(KINDS[KINDS.index(kind) :]) if kind else [])


def test_planning_can_fail_where_only_the_best_action_is_shared():
    """State 0 reaches only the worse of two merged states, but the plan expects their mean."""
    mdp = build_deterministic_mdp(
        [[1, 3], [3, 3], [3, 3], [3, 3]], [[0, 1], [0, -1], [10, 0], [0, 0]]
    )
    assert finite.is_abstraction(mdp, [0, 1, 1, 2], "best_action")
    assert finite.planning_loss(mdp, [0, 1, 1, 2]).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_coarsest_bisimulation_recovers_duplicated_states_with_zero_loss(seed):
    rng, cells = np.random.default_rng(seed), np.array([0, 1, 0, 2, 3, 1, 3, 3])
    mdp = split_states(sample_mdp(rng, 4, 2, rng.integers(1, 3, (4, 2))), cells, rng)
    assert finite.coarsest_bisimulation(mdp).tolist() == cells.tolist()
    assert finite.planning_loss(mdp, cells, rng.random(8)) == pytest.approx(0, abs=1e-9)


def test_states_that_differ_only_after_several_steps_are_distinguished():
    chain = build_deterministic_mdp([[1], [2], [3], [3], [3]], [[0], [0], [0], [1], [1]])
    assert finite.coarsest_bisimulation(chain).tolist() == [0, 1, 2, 3, 3]


def build_junction_mdp(arrival_probs):
    """Return an MDP whose state has a bit for each arm with a vehicle. Action a serves arm a."""
    waiting = np.arange(16)[:, None] >> np.arange(4) & 1
    remaining = waiting[:, None] * (1 - np.eye(4))
    probs = np.maximum(remaining, arrival_probs)[:, :, None]
    return MDP(np.where(waiting, probs, 1 - probs).prod(axis=3), -remaining.sum(axis=2), 0.9)


def test_a_junctions_rotations_merge_its_states():
    states, actions = (np.arange(16) * 2 & 15) + (np.arange(16) >> 3), [1, 2, 3, 0]
    optimal = value_iteration(mdp := build_junction_mdp([0.2] * 4))
    assert optimal[states][:, actions] == pytest.approx(optimal)
    merged = Homomorphism.of_symmetries(mdp, [(states, actions)])
    assert (merged.is_exact(), merged.image().state_count) == (True, 6)
    assert merged.lift(value_iteration(merged.image())) == pytest.approx(optimal)
    assert not finite.is_abstraction(mdp, merged.cells, "model")
    asymmetric = build_junction_mdp([0.2, 0.2, 0.2, 0.3])
    assert not Homomorphism.of_symmetries(asymmetric, [(states, actions)]).is_exact()


def test_distances_of_absorbing_states_and_of_a_fork():
    rows = [[[1, 0, 0, 0]], [[0, 1, 0, 0]], [[0.5, 0.5, 0, 0]], [[0.25, 0.75, 0, 0]]]
    mdp = MDP(rows, [[0], [1], [0], [0]], 0.9)
    metric, mico = finite.bisimulation_metric(mdp), finite.mico_distance(mdp, [0] * 4)
    assert (metric[0, 1], metric[2, 3], metric[2, 2]) == pytest.approx((10, 0.9 * 2.5, 0), abs=1e-4)
    assert (mico[0, 1], mico[2, 3], mico[2, 2]) == pytest.approx((10, 0.9 * 5, 0.9 * 5))


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_distances_bound_the_gap_in_values(seed):
    rng = np.random.default_rng(seed)
    mdp = split_states(sample_mdp(rng, 4), np.array([0, 1, 2, 3, 3]), rng)
    metric, optimal = finite.bisimulation_metric(mdp), value_iteration(mdp).max(axis=1)
    assert (abs(optimal[:, None] - optimal) <= metric + 1e-5).all()
    assert (metric[:, None] <= metric[:, :, None] + metric + 1e-5).all()
    assert metric[3, 4] == pytest.approx(0, abs=1e-5)
    policy = rng.dirichlet([1, 1], 5)
    values = (finite.action_values(mdp, policy) * policy).sum(axis=1)
    assert (abs(values[:, None] - values) <= finite.mico_distance(mdp, policy) + 1e-9).all()


def compute_horizon_loss(mdp, cells, weights, steps):
    abstract = finite.abstract_mdp(mdp, cells, weights)
    optimal, policy_values, abstract_values = (
        np.zeros(mdp.state_count),
        np.zeros(mdp.state_count),
        np.zeros(abstract.state_count),
    )
    for _ in range(steps):
        policy, abstract_values = (
            abstract.backup(abstract_values).argmax(axis=1),
            abstract.backup(abstract_values).max(axis=1),
        )
        policy_values = mdp.backup(policy_values)[np.arange(mdp.state_count), policy[cells]]
        optimal = mdp.backup(optimal).max(axis=1)
    return (optimal - policy_values).max()


def test_the_loss_bounds_hold_on_random_mdps():
    rng, cells, ratios = np.random.default_rng(0), np.array([0, 0, 1, 1, 1, 2]), []
    for noise in np.geomspace(0.003, 1, 200):
        mdp, weights = split_states(sample_mdp(rng, 3, 3), cells, rng, noise), rng.random(6) ** 4
        similarity, steps = finite.similarity(mdp, cells), int(rng.integers(1, 6))
        ratios.append(finite.planning_loss(mdp, cells, weights).max() / similarity.loss_bound())
        ratios.append(
            compute_horizon_loss(mdp, cells, weights, steps) / similarity.horizon_loss_bound(steps)
        )
    assert 0.1 < max(ratios) <= 1


def test_one_step_can_lose_nearly_twice_the_reward_gap():
    mdp, cells = (
        build_deterministic_mdp([[0, 0], [1, 1]], [[0.2, 0.01], [0.1, 0.11]]),
        np.array([0, 0]),
    )
    assert compute_horizon_loss(mdp, cells, [0.01, 0.99], 1) == pytest.approx(0.19)
    assert finite.similarity(mdp, cells).horizon_loss_bound(1) == pytest.approx(0.2)


def test_at_a_real_size_the_bound_is_vacuous():
    similarity = finite.Similarity(0, 0.01, cells=100, max_reward=1, discount=0.99)
    assert (similarity.loss_bound(), similarity.is_vacuous()) == (pytest.approx(19_800), True)
    assert not finite.Similarity(0.1, 0, cells=100, max_reward=1, discount=0.99).is_vacuous()


def test_samples_through_an_abstraction_break_the_bound_for_independent_ones():
    """Each of two hidden states mostly leads through a separate cell back to itself."""
    rng, run_count, sample_count = np.random.default_rng(0), 20_000, 200
    is_in_first, first_counts, expected = (
        np.ones(run_count, bool),
        np.zeros(run_count),
        np.zeros(run_count),
    )
    for _ in range(sample_count):
        prob = np.where(is_in_first, 0.95, 0.05)
        is_in_first = rng.random(run_count) < prob
        first_counts, expected = first_counts + is_in_first, expected + prob
    assert (2 * abs(first_counts - sample_count / 2) >= 60).mean() == pytest.approx(0.339, abs=0.01)
    assert finite.independent_error_chance(3, sample_count, 0.3) == pytest.approx(0.00074, abs=1e-5)
    dependent = finite.dependent_error_chance(3, sample_count, 0.3)
    assert (
        (2 * abs(first_counts - expected) >= 60).mean()
        <= dependent
        == pytest.approx(0.8432, abs=1e-4)
    )
    assert finite.independent_error_chance(5000, 10, 0.1) == 1


def test_a_tally_gives_the_mdp_that_was_sampled():
    tally = finite.Tally(2, 2, 0.5)
    tally.add([0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [1, 2, 3, 6, 9], [0, 1, 1, 1, 0], [1, 1, 2, 3, 1])
    mdp = tally.mdp(samples=2, unknown_reward=-1)
    assert mdp.rewards.tolist() == [[3, -1], [-1, -1]]
    assert mdp.transitions.tolist() == [[[0.25, 0.75], [1, 0]], [[0, 1], [0, 1]]]
    assert mdp.discounted_transitions[0, 0] == pytest.approx([0.25, (1 + 0.5 + 0.25) / 4])


def test_the_error_at_a_confidence_inverts_its_bound():
    error = finite.dependent_error(10, 5000, 0.05)
    assert finite.dependent_error_chance(10, 5000, error) == pytest.approx(0.05)


def test_rmax_solves_a_chain_that_random_exploration_does_not():
    """Only 12 consecutive steps to the right reach the large reward."""

    def step_chain(state, action):
        return (float(state == 12), min(state + 1, 12)) if action else (0.01, 0)

    explorer, state = finite.RMax(13, 2, 0.95, max_reward=1, samples=2), 0
    for _ in range(1000):
        reward, next_state = step_chain(state, action := explorer.act(state))
        explorer.observe(state, action, reward, state := next_state)
    assert [explorer.act(state) for state in range(13)] == [1] * 13
    assert explorer.plan_count == explorer.is_known.sum() <= 26

    rng, values, state = np.random.default_rng(0), np.zeros((13, 2)), 0
    for _ in range(1000):
        action = rng.integers(2) if rng.random() < 0.2 else values[state].argmax()
        reward, next_state = step_chain(state, action)
        values[state, action], state = reward + 0.95 * values[next_state].max(), next_state
    assert values[0].argmax() == 0


TWO_STATE_MDP = build_deterministic_mdp([[0], [1]], [[0], [1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDP([[[1, 0]], [[0.5, 0.4]]], [[0], [0]], 0.9), r"transitions\[1, 0\] must be 1,"),
        (lambda: MDP([[[2, -1]], [[0, 1]]], [[0], [0]], 0.9), r"\[0, 0, 1\] must be 0 or more"),
        (lambda: MDP([[[1]]], [[np.nan]], 0.9), r"rewards\[0, 0\] must be finite"),
        (lambda: MDP([[[1]]], [0], 0.9), r"rewards must have the shape \[1, 1\]"),
        (lambda: MDP([[[1]]], [[0]], 1), "discount must be from 0 to under 1, not 1"),
        (lambda: MDP([[[1]]], [[0]], 0.9, 0), "durations must be 1 or more"),
        (lambda: finite.abstract_mdp(TWO_STATE_MDP, [0]), "no cell for state 1"),
        (
            lambda: finite.abstract_mdp(TWO_STATE_MDP, [0, -1]),
            r"partition\[1\] must be a whole number",
        ),
        (lambda: finite.abstract_mdp(TWO_STATE_MDP, [1, 1]), "cell 0 empty"),
        (lambda: finite.abstract_mdp(TWO_STATE_MDP, [0, 1], [1, 0]), r"cell\[1\] must be over 0"),
        (lambda: finite.is_abstraction(TWO_STATE_MDP, [0, 1], "modle"), "Did you mean model"),
        (
            lambda: Homomorphism.of_symmetries(TWO_STATE_MDP, [([0, 0], [0])]),
            "states of symmetry 0",
        ),
        (lambda: finite.RMax(2, 1, 0.9, 1, 1).observe(0, 0, 2, 1), "reward must be at most 1"),
    ],
)
def test_the_error_names_the_invalid_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
