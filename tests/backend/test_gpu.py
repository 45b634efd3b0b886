"""Tests the GPU code without a GPU: under Numba's CUDA simulator, and through NVIDIA's compiler."""

import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from commands import MonitoredCommand, read_events, run_in_process
from crossroads import write_arterial

pytest.importorskip("numba_cuda", reason="the cuda extra is not installed")

import trafficmbrl
from trafficmbrl import InputError, Settings
from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.backend.cuda import Gpu, _KernelArgumentAdapter, build_cuda_kernel
from trafficmbrl.backend.device import CPU, IS_SIMULATED, Device, translate_out_of_memory
from trafficmbrl.errors import TrainingError
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.latent.trainer import iterate_update_progress
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection
from trafficmbrl.training.actor import scale_learning_for_device

pytestmark = pytest.mark.integration
requires_gpu = pytest.mark.skipif(
    not (IS_SIMULATED or torch.cuda.is_available()), reason="run under the simulator instead"
)
requires_no_simulator = pytest.mark.skipif(
    IS_SIMULATED, reason="this is the run under the simulator"
)
requires_no_gpu = pytest.mark.skipif(
    IS_SIMULATED or torch.cuda.is_available(), reason="a GPU is available"
)


@pytest.fixture(scope="module")
def arterial(tmp_path_factory):
    """Return two signals close enough to have upstream stop lines and exits that fill."""
    config, settings = write_arterial(tmp_path_factory.mktemp("in")), Settings(model="latent")
    rng = np.random.default_rng(0)
    model = LatentModel(start_inspection(config, settings).result().regions, settings)
    job = EpisodeJob(config, settings, 1, initialize_weights(rng), True, 300)
    values = model.settings.to_dict()
    model.settings = Settings.from_dict(values | {"learning": {"predictor": "constant"}})
    model.refit(start_episode(job).result().recording, rng)
    model.fit_dynamics(iterate_update_progress(3), rng)
    (influence,) = model.build_shard_params([range(2)])
    return SimpleNamespace(config=config, regions=model.regions, influence=influence)


def create_reset_simulator(arterial, device, num_envs=2, **settings):
    simulator = create_simulator(arterial.regions, Settings(**settings), num_envs, device)
    simulator.reset_all(arterial.influence, np.random.default_rng(0))
    return simulator


@requires_no_gpu
def test_under_the_cuda_simulator():
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    assert "5 passed" in process.stdout


@requires_gpu
@pytest.mark.parametrize("sensors", ["all", "loops"])
def test_gpu_states_match_the_cpu(arterial, sensors):
    cpu, gpu = (
        create_reset_simulator(arterial, device, sensors={"kind": sensors})
        for device in (CPU, Gpu())
    )
    actions, rng = gpu.device.to_device(np.zeros(2, np.int64)), np.random.default_rng(1)
    for step in range(40):
        if step % 6 == 0:
            with gpu.device.on_host(actions):
                actions[:] = rng.integers(2, size=2)
        rewards = cpu.sample_step(np.array(actions)), gpu.sample_step(actions)
        with gpu.device.on_host(rewards[1], gpu.features, gpu.signals, gpu.env_state):
            assert rewards[1] == pytest.approx(rewards[0], abs=0.02)
            assert gpu.features == pytest.approx(cpu.features, abs=0.02)
            assert (gpu.signals.masks == cpu.signals.masks).all()
        if step == 20:
            for simulator in (cpu, gpu):
                simulator.reset(np.array([0]), np.random.default_rng(2))
    assert cpu.env_state["exited_count"][1] > 5
    for name in ("vehicle_count", "entered_count", "exited_count"):
        assert (gpu.env_state[name] == cpu.env_state[name]).all()
    assert gpu.get_vehicles(1)["position_m"] == pytest.approx(
        cpu.get_vehicles(1)["position_m"], abs=0.05
    )


@requires_gpu
def test_gpu_latent_controls_match_the_cpu(arterial):
    cpu, gpu = (create_reset_simulator(arterial, device, model="latent") for device in (CPU, Gpu()))
    cpu.sample_step(np.ones(2, np.int64))
    rewards = gpu.sample_step(gpu.device.to_device(np.ones(2, np.int64)))
    with gpu.device.on_host(gpu._controls, gpu.features, rewards):
        assert gpu._controls == pytest.approx(cpu._controls, abs=1e-4)
        assert np.isfinite(gpu.features).all()
        assert (rewards <= 0).all()


@requires_gpu
def test_vector_env_takes_and_returns_tensors(arterial):
    settings = Settings(learning={"predictor": "constant"})
    cpu, gpu = (
        trafficmbrl.vector_env(arterial.config, 2, settings=settings, episode_s=16, device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.reset(seed=3)[0].numpy(force=True) == pytest.approx(cpu.reset(seed=3)[0])
    for _ in range(10):
        *expected, expected_info = cpu.step(np.array([1, 0]))
        *actual, info = gpu.step(torch.tensor([1, 0]))
        for tensor, array in zip(
            [*actual, *info.values()], [*expected, *expected_info.values()], strict=True
        ):
            assert tensor.numpy(force=True).dtype == array.dtype
            assert tensor.numpy(force=True) == pytest.approx(array, abs=0.02)
    with pytest.raises(InputError, match="2 whole numbers"):
        gpu.step(torch.zeros(2))


@requires_gpu
def test_a_run_from_a_gpu_resumes_on_a_cpu(arterial, tmp_path):
    (settings := tmp_path / "few.toml").write_text(
        '[learning]\ngpu_copies = 2\nrollout_steps = 8\npredictor = "constant"'
    )
    arguments = arterial.config, "--out", tmp_path / "run", "--json"
    options = "--steps", 20, "--config", settings, "--device", "cuda"
    exit_code, stdout, stderr = MonitoredCommand(*arguments, *options).finish()
    assert exit_code == 0, stderr
    assert json.loads(stdout)["decisions"] < 100
    assert [event["actors"] for event in read_events(tmp_path / "run", "crew")] == [1]
    assert read_events(tmp_path / "run", "round")[-1]["entropy"] > 0
    stdout = run_in_process("train", *arguments, "--steps", 1000, "--resume", "--workers", 1)
    assert json.loads(stdout)["decisions"] >= 1000
    assert json.loads((tmp_path / "run" / "run.json").read_text())["device"] == "cpu"


class RecordingGpu(Gpu):
    """Records each kernel's arguments. Its meta tensors hold no data, so reading one raises."""

    torch = torch.device("meta")

    def __init__(self):
        self.calls, self.sync_count = {}, 0

    def run_kernel(self, body, count, *arguments):
        self.calls[body] = arguments

    def on_host(self, *arrays):
        self.sync_count += 1
        return nullcontext()

    def create_generator(self, rng):
        return None


def run_recorded_rollout(arterial, **settings):
    device = RecordingGpu()
    simulator = create_reset_simulator(arterial, device, **settings)
    weights = {name: tensor.to("meta") for name, tensor in ppo.TrainState().weights.items()}
    simulator.rollout_steps, device.sync_count = 2, 0
    with torch.no_grad():
        costs_s, *_ = Rollout(simulator, Settings().learning).run_steps(weights, None)
    assert costs_s.is_meta
    return device


@requires_no_simulator
@pytest.mark.parametrize(("model", "sensors"), [("physics", "all"), ("latent", "loops")])
def test_steps_never_synchronize_and_their_kernels_compile_to_ptx(
    arterial, model, sensors, monkeypatch
):
    device = run_recorded_rollout(arterial, model=model, sensors={"kind": sensors})
    assert device.sync_count == 0
    from numba.cuda import dispatcher

    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: hopper)
    assert len(device.calls) > 2
    for body, arguments in device.calls.items():
        signature = numba.types.intp, numba.typeof(arguments)
        ptx, _ = numba.cuda.compile_ptx(build_cuda_kernel(body).py_func, signature, cc=(9, 0))
        entry = re.search(r"\.entry [^(]*\(([^)]*)\)", ptx)[1]
        kernel_args, fake_kernel = [0], SimpleNamespace(extensions=[_KernelArgumentAdapter])
        fake_kernel._prepare_args = partial(dispatcher._Kernel._prepare_args, fake_kernel)
        fake_kernel._prepare_args(signature[1], arguments, 0, [], kernel_args)
        assert entry.count(".param") == len(kernel_args)


@requires_no_gpu
def test_cuda_without_a_gpu_reports_the_cause(cross, tmp_path):
    exit_code, _, stderr = MonitoredCommand(
        cross, "--out", tmp_path / "run", "--device", "cuda"
    ).finish()
    assert exit_code == 2
    assert "without CUDA" in stderr or "No CUDA GPU" in stderr
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="CUDA"):
        trafficmbrl.vector_env(cross, 2, device="cuda")
    with pytest.raises(InputError, match="not 'gpu'"):
        trafficmbrl.vector_env(cross, 2, device="gpu")


@requires_no_simulator
def test_running_out_of_memory_names_the_setting():
    with (
        pytest.raises(TrainingError, match="Lower gpu_copies"),
        translate_out_of_memory("gpu_copies"),
    ):
        raise torch.OutOfMemoryError
    with pytest.raises(KeyError), translate_out_of_memory("gpu_copies"):
        raise KeyError


@requires_no_simulator
def test_environment_count_and_batch_size_scale_with_gpu_memory(arterial):
    class FakeGpu(Device):
        is_gpu = True

        def get_memory_bytes(self):
            return self.memory_bytes

    settings, gpu = Settings(), FakeGpu()
    assert scale_learning_for_device(CPU, settings, arterial.regions) == settings.learning
    gpu.memory_bytes = 80 * 2**30
    large = scale_learning_for_device(gpu, settings, arterial.regions)
    assert (large.copies, large.minibatch) == (32768, 32768)
    gpu.memory_bytes = 2**30
    small = scale_learning_for_device(gpu, settings, arterial.regions)
    assert 512 < small.copies == small.minibatch < 8192
    assert settings.learning.learning_rate < small.learning_rate <= large.learning_rate


@requires_no_simulator
def test_the_benchmark_needs_neither_ray_nor_sumo(tmp_path):
    root, blocked_modules = (
        Path(__file__).parents[2],
        ("ray", "libsumo", "sumolib", "traci", "sumo_rl"),
    )
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked_modules})); "
        f"runpy.run_path({str(root / 'benchmarks' / 'gpu.py')!r}, run_name='__main__')"
    )
    paths = root / "tests" / "stored" / "0.1.0", tmp_path / "run"
    options = "--device", "cpu", "--seconds", "0.5", "--slots", "8"
    process = subprocess.run([sys.executable, "-c", program, *paths, *options], capture_output=True)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["decisions_per_s"] > 0
    trained, pretrained = (
        trafficmbrl.Controller.load(source).weights for source in (paths[1], "pretrained")
    )
    assert 0 < abs(trained["head"] - pretrained["head"]).mean() < 0.3
