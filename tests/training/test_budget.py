"""Tests of the time and step budgets, with an injected clock."""

import math
from dataclasses import replace

import pytest

from trafficmbrl.training.budget import Budget

STARTED_AT = 1000


def create_budget(elapsed_s, minutes=None, steps=None):
    budget = Budget.from_limits(minutes, steps, STARTED_AT)
    return replace(budget, clock=lambda: STARTED_AT + elapsed_s)


def test_the_default_is_ten_minutes_less_one_second_to_shut_down():
    budget = create_budget(100)
    assert (budget.get_elapsed_s(), budget.get_remaining_s()) == (100, 499)
    assert (budget.job_budget_s, budget.is_synchronous) == (60, False)


@pytest.mark.parametrize(("elapsed_s", "expected"), [(124.9, False), (125.1, True)])
def test_the_deadline_includes_a_grace_period_of_five_percent(elapsed_s, expected):
    assert create_budget(elapsed_s, minutes=2).is_past_deadline() == expected


@pytest.mark.parametrize(
    ("elapsed_s", "expected"), [(10, 0), (20, 0), (40, 0.25), (80, 0.75), (100, 1), (500, 1)]
)
def test_progress_is_linear_from_the_start_of_learning_to_the_reserve(elapsed_s, expected):
    budget = create_budget(elapsed_s, minutes=2)
    assert budget.compute_progress(0, learning_since_s=20, reserve_s=19) == pytest.approx(expected)


def test_a_step_budget_ignores_the_clock():
    budget = create_budget(1e9, steps=200_000)
    assert (budget.is_synchronous, budget.is_past_deadline()) == (True, False)
    assert budget.compute_progress(50_000, learning_since_s=20, reserve_s=19) == 0.25


def test_the_last_round_divides_the_remaining_steps_among_the_actors():
    budget = create_budget(0, steps=200_000)
    assert budget.get_round_limits(0, actor_count=2) == (60_000, math.inf)
    assert budget.get_round_limits(120_000, actor_count=2) == (40_000, math.inf)
    assert create_budget(0, minutes=1).get_round_limits(0, actor_count=2) == (math.inf, 0.4)
