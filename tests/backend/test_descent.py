import pytest
import torch

from trafficmbrl.backend.optimizer import AdamOptimizer


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_steps_match_torch_adamw(weight_decay):
    actual, expected, unused = (torch.arange(4.0).requires_grad_() for _ in range(3))
    optimizer = AdamOptimizer([actual, unused], weight_decay=weight_decay)
    reference = torch.optim.AdamW([expected], 0.1, weight_decay=weight_decay)
    for _ in range(5):
        reference.zero_grad()
        (actual.sin().sum() + expected.sin().sum()).backward()
        assert optimizer.step(0.1)
        reference.step()
    assert actual.tolist() == pytest.approx(expected.tolist(), abs=1e-6)
    assert unused.tolist() == [0, 1, 2, 3]


def test_a_non_finite_gradient_is_skipped_and_cleared():
    weights = torch.zeros(2, requires_grad=True)
    optimizer = AdamOptimizer([weights], max_norm=1)
    weights.sqrt().sum().backward()
    assert not optimizer.step(0.1)
    assert (weights.tolist(), weights.grad) == ([0, 0], None)


@pytest.mark.parametrize(("max_norm", "expected_gradient"), [(1, [0.6, 0.8]), (10, [3, 4])])
def test_gradients_are_clipped_by_their_global_norm(max_norm, expected_gradient):
    first, second = (torch.zeros(1, requires_grad=True) for _ in range(2))
    optimizer = AdamOptimizer([first, second], max_norm)
    (3 * first + 4 * second).backward()
    assert optimizer.step(0.1)
    assert (10 * torch.cat(optimizer.moments["exp_avg"])).tolist() == pytest.approx(
        expected_gradient
    )
