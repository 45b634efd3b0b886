"""Fixtures and settings that all tests share."""

import os
from pathlib import Path

import numpy as np
import pytest
from crossroads import write_scenario
from hypothesis import settings
from playwright.sync_api import sync_playwright

from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.runtime.hosts import use_local_host
from trafficmbrl.runtime.in_process import InProcessHost

CHROMIUM = Path("/usr/bin/chromium")
SLOWEST_FILES = (
    *("train", "resuming", "gpu", "cluster", "latent", "envs", "local_simulator", "adapt"),
    *("evaluate", "docs", "remedies", "shifts", "tables"),
)

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_collection_modifyitems(items):
    """Run the slowest files first, so that no worker is still running one alone at the end."""
    rank = {f"test_{name}": index for index, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@pytest.fixture(scope="session", autouse=True)
def in_process_actors():
    """Run the actors of this process's runs without Ray. Subprocesses still start Ray."""
    with use_local_host(InProcessHost()):
        yield


@pytest.fixture(scope="session")
def cross(tmp_path_factory):
    """The configuration file of the default crossroads scenario."""
    return write_scenario(tmp_path_factory.mktemp("cross"))


@pytest.fixture
def heuristic():
    """The weights of an untrained policy, which acts as the heuristic."""
    return initialize_weights(np.random.default_rng(0))


@pytest.fixture
def switching_weights():
    """The weights of a policy with random logits and a strong bias to leave the current phase."""
    rng = np.random.default_rng(3)
    weights = initialize_weights(rng)
    weights["score"] = rng.normal(0, 30, weights["score"].shape).astype("f4")
    weights["head"][0] = 0
    weights["current"][0], weights["head"][0, 0], weights["score"][0] = 1000, 1, -30
    return weights


@pytest.fixture
def external_scenarios():
    if "TRAFFICMBRL_TEST_SCENARIOS" not in os.environ:
        pytest.skip("TRAFFICMBRL_TEST_SCENARIOS names no directory of third-party scenarios")
    return Path(os.environ["TRAFFICMBRL_TEST_SCENARIOS"])


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM.exists():
        pytest.skip(f"there is no {CHROMIUM}")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, tmp_path):
    """Yield a function that opens HTML. A console message, error or other request is a failure."""
    page, path, errors = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))

    def open_html(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        for invalid_value in ("NaN", "undefined", "Infinity"):
            assert invalid_value not in page.inner_text("body")
        return page

    yield open_html
    page.close()
    assert not errors
