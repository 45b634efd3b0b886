"""The encoder, and an ensemble of stochastic transition and reward models.

A state is a vector for each of a junction's M movements. All movements share the weights, and each
receives messages from those that it is linked to. So a junction's recordings train every movement
at once. The attribute names of the modules are tensor names in stored files.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from trafficmbrl.backend.device import sample_gumbel_noise
from trafficmbrl.storage import Arrays

_CODER_HIDDEN_SIZE, _HIDDEN_SIZE, _MESSAGE_SIZE = 32, 64, 12
_COMPONENT_COUNT = 3  # of the transition model's mixture
_MEMORY_SIZE = 4  # of the recurrent state that a rollout carries beside the latent vector
_MAX_STATE_VALUE = 100  # keeps a diverging rollout finite
_EMBEDDING_SIZE = 6  # learned for each movement of each region


class NetworkSizes(NamedTuple):
    """The dimensions of a `LatentNetwork`. The stored tensor "sizes" depends on their order."""

    observation_size: int
    control_size: int
    outcome_size: int
    link_type_count: int
    region_count: int
    movement_count: int
    latent_size: int
    ensemble_size: int


class MixturePrediction(NamedTuple):
    """A mixture of K next states, for each of [B, M] movements."""

    log_probs: Tensor  # [B, M, K]
    states: Tensor  # [B, M, K, latent + memory]
    hidden: Tensor  # [B, M, _HIDDEN_SIZE], the input of the reward model

    def select_state(self, scores: Tensor) -> Tensor:
        """Return the state [B, M, latent + memory] with the highest of `scores` [B, M, K]."""
        indices = scores.argmax(-1)[..., None, None].expand(-1, -1, 1, self.states.shape[-1])
        state = self.states.gather(2, indices)[:, :, 0]
        return torch.cat([state[..., :-_MEMORY_SIZE], state[..., -_MEMORY_SIZE:].tanh()], -1)

    def sample_state(
        self, generator: torch.Generator, rng_source_index: np.ndarray | slice = slice(None)
    ) -> Tensor:
        """Return a sampled state. Row i uses the noise of row `rng_source_index[i]`."""
        scores = self.log_probs + sample_gumbel_noise(self.log_probs, generator)[rng_source_index]
        return self.select_state(scores).clamp_(-_MAX_STATE_VALUE, _MAX_STATE_VALUE)


class _ResidualMLP(nn.Module):
    """A linear map plus an MLP. It starts linear, which is nearly right for vehicle counts."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.direct = nn.Linear(input_size, output_size, bias=False)
        self.hidden = nn.Linear(input_size, _CODER_HIDDEN_SIZE)
        self.bend = _create_zero_linear(_CODER_HIDDEN_SIZE, output_size)  # the MLP's output layer

    def forward(self, inputs: Tensor) -> Tensor:
        return self.direct(inputs) + self.bend(self.hidden(inputs).relu())


class EnsembleMember(nn.Module):
    """One transition model and its reward model."""

    def __init__(self, sizes: NetworkSizes) -> None:
        super().__init__()
        state_size = sizes.latent_size + _MEMORY_SIZE
        input_size = state_size + sizes.control_size + _EMBEDDING_SIZE
        self.first = nn.Linear(input_size, _HIDDEN_SIZE)
        self.second = nn.Linear(_HIDDEN_SIZE + sizes.link_type_count * _MESSAGE_SIZE, _HIDDEN_SIZE)
        self.direct = _create_zero_linear(input_size, state_size)
        # The heads for each mixture component's state delta and logit.
        self.changes = nn.Linear(_HIDDEN_SIZE, _COMPONENT_COUNT * state_size)
        self.chances = _create_zero_linear(_HIDDEN_SIZE, _COMPONENT_COUNT)
        self.changes.weight.data *= 0.1
        self.changes.bias.data *= 0.1
        self.reward = _create_zero_linear(_HIDDEN_SIZE + state_size, sizes.outcome_size)

    def predict_transition(
        self, state: Tensor, controls: Tensor, embeddings: Tensor, links: Tensor
    ) -> MixturePrediction:
        """Return the distribution of the next state, from inputs of shape [B, M, ...].

        `links` [B, M * link types, M] selects the movements whose messages each one receives.
        """
        inputs = torch.cat([state, controls, embeddings], -1)
        first_hidden = self.first(inputs).relu()
        messages = (links @ first_hidden[..., :_MESSAGE_SIZE]).view(*state.shape[:2], -1)
        hidden = self.second(torch.cat([first_hidden, messages], -1)).relu()
        deltas = self.changes(hidden).unflatten(-1, (_COMPONENT_COUNT, -1))
        states = (state + self.direct(inputs))[:, :, None] + deltas
        return MixturePrediction(self.chances(hidden).log_softmax(-1), states, hidden)

    def predict_outcomes(self, prediction: MixturePrediction, next_state: Tensor) -> Tensor:
        """Return the outcomes [B, M, outcome_size] of a transition. The first is the cost."""
        return self.reward(torch.cat([prediction.hidden, next_state], -1))


class LatentNetwork(nn.Module):
    """The encoder, the decoder, the movement embeddings and the ensemble."""

    def __init__(self, sizes: NetworkSizes, seed: int = 0) -> None:
        super().__init__()
        self.sizes = sizes
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.encoder = _ResidualMLP(sizes.observation_size, sizes.latent_size)
            self.decoder = _ResidualMLP(sizes.latent_size, sizes.observation_size)
            nn.init.orthogonal_(self.encoder.direct.weight)
            self.decoder.direct.weight.data.copy_(self.encoder.direct.weight.T)
            # The log standard deviation of the VAE's posterior.
            self.log_spread = nn.Parameter(torch.full((sizes.latent_size,), -3.0))
            # The embedding of each movement of each region.
            self.places = nn.Parameter(
                torch.zeros(sizes.region_count, sizes.movement_count, _EMBEDDING_SIZE)
            )
            self.members = nn.ModuleList(EnsembleMember(sizes) for _ in range(sizes.ensemble_size))

    def get_member(self, index: int) -> EnsembleMember:
        """Return the ensemble member at `index`, modulo the ensemble size."""
        member = self.members[index % len(self.members)]
        assert isinstance(member, EnsembleMember)
        return member

    def to_arrays(self) -> Arrays:
        """Return the weights, and as "sizes" the dimensions that "places" does not determine."""
        arrays = {
            name.replace(".", "/"): tensor.numpy().copy()
            for name, tensor in self.state_dict().items()
        }
        return arrays | {"sizes": torch.tensor(self.sizes[:4] + self.sizes[6:]).numpy()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Invert `to_arrays`. The embeddings may have been sliced to a subset of the regions."""
        sizes = arrays["sizes"].tolist()
        network = cls(NetworkSizes(*sizes[:4], *arrays["places"].shape[:2], *sizes[4:]))
        network.load_state_dict(
            {
                name.replace("/", "."): torch.tensor(array)
                for name, array in arrays.items()
                if name != "sizes"
            }
        )
        return network


def append_zero_memory(latent: Tensor) -> Tensor:
    """Return the initial state [..., latent + memory] of a rollout from `latent`."""
    return nn.functional.pad(latent, (0, _MEMORY_SIZE))


def get_latent(state: Tensor) -> Tensor:
    """Return `state` without its memory."""
    return state[..., :-_MEMORY_SIZE]


def _create_zero_linear(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
