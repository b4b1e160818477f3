import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from support.commands import isolated_env
from support.release import helm_env

pytest_plugins = ["support.selection"]

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=200, derandomize=True, **_COMMON)
settings.register_profile("fuzz", max_examples=5_000, derandomize=False, **_COMMON)


def pytest_configure(config):
    settings.load_profile(config.getoption("--hypothesis-profile") or "quick")
    # A background job ignores SIGINT, and its children would inherit that. A handler is reset to the default in them.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    env = isolated_env(tmp_path_factory.mktemp("home"))
    env["GOGC"] = "300"  # Helm, kubectl and the control plane then spend less time on collecting garbage
    with pytest.MonkeyPatch.context() as patch:
        for key in [key for key in os.environ if not key.startswith("PYTEST")]:
            patch.delenv(key)
        for key, value in env.items():
            patch.setenv(key, value)
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def helm(request, tmp_path, monkeypatch):
    """Makes `helm` this major version, and returns the number. support/selection.py picks the versions that run."""
    folder, plugins = helm_env(request.param, tmp_path)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HELM_PLUGINS", str(plugins))
    return request.param
