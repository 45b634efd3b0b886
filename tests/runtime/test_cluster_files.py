"""Tests the Dockerfile, the compose file, the RayJob and the scripts, without a cluster."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import jsonschema
import pytest
import yaml

from trafficmbrl.runtime.environment import CLUSTER_SETTINGS

ROOT = Path(__file__).parents[2]
# Stubs of Slurm's commands and of trafficmbrl, which log their calls.
STUBS = {
    "srun": """
        while [[ $1 == --* ]]; do shift; done
        echo $$ >> "$LOG_DIRECTORY/steps"
        exec "$@"
    """,
    "scancel": 'kill $(< "$LOG_DIRECTORY/steps") 2>/dev/null',
    "trafficmbrl": """
        trap 'echo "$*" >> "$LOG_DIRECTORY/stopped"; exit' TERM
        echo "$RAY_AUTH_TOKEN $*" >> "$LOG_DIRECTORY/calls"
        case $* in
            *--check) grep -q -e --head "$LOG_DIRECTORY/calls" && [[ $HEAD == lives ]]; exit ;;
            *--head*) [[ $HEAD == lives ]] || exit 1 ;;
            train*)
                until grep -q -e '--cores 4' "$LOG_DIRECTORY/calls"; do sleep 0.05; done
                touch "$LOG_DIRECTORY/training"
                [[ $TRAINING == endless ]] || exit "$TRAINING" ;;
        esac
        while ((SECONDS < 60)); do sleep 0.05; done
    """,
}


def read_instructions(name):
    """Return the tokens of each Dockerfile instruction of the kind `name`."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return [shlex.split(rest) for rest in re.findall(rf"^{name} (.*)", text, re.MULTILINE)]


def read_assignments(name):
    return dict(token.split("=", 1) for tokens in read_instructions(name) for token in tokens)


def test_the_image_does_not_run_as_root():
    user, _ = read_instructions("USER")[-1][0].split(":")
    assert int(user) > 0


def test_the_build_context_is_exactly_what_the_dockerfile_copies():
    copied = {source for tokens in read_instructions("COPY") for source in tokens[:-1]}
    patterns = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in patterns
    assert copied == {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert all((ROOT / source).exists() for source in copied)


@pytest.fixture(scope="module")
def compose():
    """Return a function that runs `docker compose config` with its variables and no .env file."""
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            usage = subprocess.run([*program, "config", "--help"], capture_output=True, text=True)
            if "--format" in usage.stdout and "--services" in usage.stdout:
                break
    else:
        pytest.skip("Docker Compose 2 or later is not installed")

    def run_config(*options, **variables):
        return subprocess.run(
            [*program, *options, "--env-file", os.devnull, "config", "--format", "json"],
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "HOME": str(Path.home()), **variables},
            capture_output=True,
            text=True,
        )

    return run_config


def test_compose_gives_every_service_the_token_and_publishes_no_port(compose):
    process = compose(RAY_AUTH_TOKEN="secret", WORKERS="5")
    assert process.returncode == 0, process.stderr
    services = json.loads(process.stdout)["services"]
    assert services.keys() == {"head", "worker", "train"}
    for service in services.values():
        assert service["environment"]["RAY_AUTH_TOKEN"] == "secret"
        assert not service.keys() & {"ports", "network_mode", "user", "privileged"}
        assert int(service["shm_size"]) >= 2**30
    assert all(
        "--check" in services[name]["healthcheck"]["test"][-1] for name in ("head", "worker")
    )
    assert services["worker"]["deploy"]["replicas"] == 5
    assert "--resume" in services["train"]["command"]


def test_compose_has_a_variant_for_gpus(compose):
    files = "--file=docker-compose.yml", "--file=cluster/compose.gpu.yml"
    process = compose(*files, RAY_AUTH_TOKEN="secret", GPUS="2")
    assert process.returncode == 0, process.stderr
    services = json.loads(process.stdout)["services"]
    (reservation,) = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert (reservation["count"], services["worker"]["command"][-2:]) == (2, ["--gpus", "2"])
    assert "--device=cuda" in services["train"]["command"]
    for service in services.values():
        assert Path(service["build"]["context"]) == ROOT
        assert service["build"]["args"].keys() <= read_assignments("ARG").keys()


@pytest.mark.parametrize("variables", [{}, {"RAY_AUTH_TOKEN": ""}], ids=["unset", "empty"])
def test_compose_requires_a_token(compose, variables):
    process = compose(**variables)
    assert process.returncode != 0
    assert "RAY_AUTH_TOKEN" in process.stderr


@pytest.fixture(params=["cpu", "gpu"])
def rayjob(request):
    if request.param == "gpu":
        if not shutil.which("kubectl"):
            pytest.skip("kubectl is not installed")
        job = yaml.safe_load(subprocess.check_output(["kubectl", "kustomize", ROOT / "cluster"]))
        assert "--device cuda" in job["spec"]["entrypoint"]
        assert "nvidia.com/gpu" in json.dumps(get_pod_templates(job)[-1])
        return job
    return yaml.safe_load((ROOT / "cluster" / "rayjob.yaml").read_text())


def get_pod_templates(rayjob):
    cluster = rayjob["spec"]["rayClusterSpec"]
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def test_the_rayjobs_pods_get_every_cluster_setting(rayjob):
    for template in get_pod_templates(rayjob):
        (container,) = template["spec"]["containers"]
        pod_variables = {
            variable["name"]: variable.get("value") for variable in container.get("env", [])
        }
        variables = read_assignments("ENV") | pod_variables
        assert {name: variables.get(name) for name in CLUSTER_SETTINGS} == CLUSTER_SETTINGS
        expected_command = f"echo {{}} > {variables['HOME']}/ray_bootstrap_config.yaml"
        assert any(expected_command in " ".join(tokens) for tokens in read_instructions("RUN"))


def test_the_rayjob_requires_a_token_and_does_not_expose_its_dashboard(rayjob):
    cluster = rayjob["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"] == read_assignments("ARG")["RAY_VERSION"]
    head = cluster["headGroupSpec"]
    assert (head["serviceType"], head["enableIngress"]) == ("ClusterIP", False)
    assert not re.search("hostPort|hostNetwork|headService", json.dumps(cluster))


def forbid_unknown_keys(schema):
    """Return a copy of a CRD's `schema` that rejects unlisted keys, which the original accepts."""
    schema = dict(schema)
    if "properties" in schema:
        properties = schema["properties"]
        schema["properties"] = {key: forbid_unknown_keys(properties[key]) for key in properties}
        schema.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = forbid_unknown_keys(schema[key])
    return schema


def test_the_rayjob_passes_kuberays_schema(rayjob):
    if "TRAFFICMBRL_TEST_RAYJOB_CRD" not in os.environ:
        pytest.skip("TRAFFICMBRL_TEST_RAYJOB_CRD names no copy of KubeRay's ray.io_rayjobs.yaml")
    crd = yaml.safe_load(Path(os.environ["TRAFFICMBRL_TEST_RAYJOB_CRD"]).read_text())
    (schema,) = [
        version["schema"]["openAPIV3Schema"]
        for version in crd["spec"]["versions"]
        if f"{crd['spec']['group']}/{version['name']}" == rayjob["apiVersion"]
    ]
    validator = jsonschema.Draft4Validator(forbid_unknown_keys(schema))
    validator.validate(rayjob)
    rayjob["spec"]["rayClusterSpec"]["authOptions"] = {"mod": "token"}
    with pytest.raises(jsonschema.ValidationError, match="'mod' was unexpected"):
        validator.validate(rayjob)


def test_the_rayjobs_pods_pass_kubernetes_schema(rayjob):
    kubernetes = pytest.importorskip("kubernetes_validate")
    for template in get_pod_templates(rayjob):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, **template}
        kubernetes.validate(pod, "1.37", strict=True)
    pod["spec"]["containers"][0]["resource"] = {}
    with pytest.raises(kubernetes.ValidationError, match="'resource' was unexpected"):
        kubernetes.validate(pod, "1.37", strict=True)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck_passes_the_scripts():
    scripts = [ROOT / ".ci" / "run", *ROOT.glob("cluster/*.sh")]
    process = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def start_slurm_job(directory, training, head="lives"):
    for name, body in STUBS.items():
        (directory / name).write_text(f"#!/usr/bin/env bash\n{body}")
        (directory / name).chmod(0o755)
    variables = {
        "PATH": f"{directory}{os.pathsep}{os.environ['PATH']}",
        "HEAD_IP": "127.0.0.1",
        "SLURM_JOB_ID": "120345",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_PER_TASK": "4",
        "SLURMD_NODENAME": "first",
        "LOG_DIRECTORY": str(directory),
        "HEAD": head,
        "TRAINING": str(training),
    }
    script = [ROOT / "cluster" / "slurm.sh", "city.sumocfg", "--out", "run"]
    return subprocess.Popen(script, env=variables, stderr=subprocess.PIPE, text=True)


def read_lines(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize("exit_code", [0, 3])
def test_the_slurm_job_trains_stops_its_nodes_and_forwards_the_exit_code(tmp_path, exit_code):
    with start_slurm_job(tmp_path, training=exit_code) as job:
        assert job.wait(30) == exit_code
    tokens, calls = zip(
        *(line.split(" ", 1) for line in read_lines(tmp_path / "calls")), strict=True
    )
    (token,) = set(tokens)
    assert re.fullmatch("[0-9a-f]{64}", token)
    assert "train city.sumocfg --out run --address 127.0.0.1:20345 --resume" in calls
    assert sorted(read_lines(tmp_path / "stopped")) == [
        "node --address 127.0.0.1:20345 --cores 4",
        "node --head --ip 127.0.0.1 --port 20345 --cores 0",
    ]


def test_a_preempted_slurm_job_stops_training_and_its_nodes(tmp_path):
    with start_slurm_job(tmp_path, training="endless") as job:
        deadline = time.monotonic() + 30
        while not (tmp_path / "training").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        job.terminate()
        assert job.wait(30) == 128 + signal.SIGTERM
    assert [line.split()[0] for line in read_lines(tmp_path / "stopped")] == [
        "train",
        "node",
        "node",
    ]


def test_a_slurm_job_reports_a_failed_head_and_does_not_train(tmp_path):
    with start_slurm_job(tmp_path, training=0, head="fails") as job:
        assert job.wait(30) == 1
        assert "The head at 127.0.0.1:20345 didn't start" in job.stderr.read()
    assert "train" not in (tmp_path / "calls").read_text()
