"""A pytest plugin that decides which tests a run includes, and under which Helm."""

import hashlib
import re

import pytest

_HELM_ID = re.compile(r"\bhelm[34]\b")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long, and use both Helms for all")


@pytest.hookimpl(trylast=True)  # after -k, so that `-k helm4` runs every test under Helm 4
def pytest_collection_modifyitems(config, items):
    if config.getoption("--long"):
        return
    ids = {item.nodeid for item in items}
    dropped = {item for item in items if item.get_closest_marker("long") or _runs_under_the_other_helm(item, ids)}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def _runs_under_the_other_helm(item, ids):
    """A hash of the test's id picks its Helm, so the choice is stable and each Helm gets about half of the tests."""
    if item.get_closest_marker("both_helms"):
        return False
    digest = hashlib.sha256(_HELM_ID.sub("helm", item.nodeid).encode()).digest()
    version = 3 + digest[0] % 2
    chosen = _HELM_ID.sub(f"helm{version}", item.nodeid)
    return chosen != item.nodeid and chosen in ids
