"""Each way that a block offers in any cluster test is followed, and the upgrade then ends as the chart says.

A test that calls `blocked` is run again for each way, on a new release. `blocked` follows that way and ends the test.
"""

import inspect
from importlib import import_module
from itertools import count, product
from pathlib import Path

import pytest
from support.release import Release
from support.ways import WayFollowed

# The others run only with --long.
SAMPLE = (
    "test_a_second_protocol_for_a_port_is_blocked_until_the_live_object_is_patched",
    "test_an_immutable_field_of_a_custom_resource_is_blocked_with_strategies_that_work",
)


def blocking_tests():
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        if path.name != Path(__file__).name:
            for name, test in vars(import_module(f"{__package__}.{path.stem}")).items():
                if name.startswith("test_") and "blocked" in test.__code__.co_names:
                    yield test


def variants(test):
    """The arguments of each run of a test, with its Helm."""
    axes = {"helm": [{"helm": 3}, {"helm": 4}]}
    for mark in getattr(test, "pytestmark", ()):
        if mark.name == "parametrize":
            names, rows = mark.args
            rows = [[row] for row in rows] if isinstance(names, str) else rows
            keys = [names] if isinstance(names, str) else names
            axes[names] = [dict(zip(keys, row, strict=True)) for row in rows]
    for parts in product(*axes.values()):
        yield {key: value for part in parts for key, value in part.items()}


def scenarios():
    for test in blocking_tests():
        marks = () if test.__name__ in SAMPLE else pytest.mark.long
        for number, arguments in enumerate(variants(test)):
            name = f"helm{arguments['helm']}-{test.__name__.removeprefix('test_')}-{number}"
            yield pytest.param(arguments["helm"], test, arguments, id=name, marks=marks)


def test_the_sample_names_tests_that_block():
    assert set(SAMPLE) <= {test.__name__ for test in blocking_tests()}


@pytest.mark.parametrize(("helm", "test", "arguments"), list(scenarios()), indirect=["helm"])
def test_each_offered_way_works(request, release, tmp_path, helm, test, arguments):
    for number in count():
        fresh = Release(release.cluster, tmp_path / f"way-{number}")
        fresh.ways_to_pass_over = number
        given = arguments | {"release": fresh}
        names = inspect.signature(test).parameters
        try:
            test(**{name: given[name] if name in given else request.getfixturevalue(name) for name in names})
        except WayFollowed:
            continue
        finally:
            fresh.delete_workloads()
            for service in fresh.names("services"):  # the next run may need the same node port
                release.cluster.request("DELETE", f"/api/v1/namespaces/{fresh.namespace}/services/{service}")
        return
