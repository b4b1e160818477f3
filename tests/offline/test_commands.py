"""Finding and replacing the names of objects in a container's command."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.commands import rendered, text_of
from support.objects import container, job, pod_spec, workload

from postrender.manifest.resource import Index
from postrender.manifest.stream import Stream
from postrender.upgrade.commands import commands_of


def running(args):
    return workload(pod=pod_spec(container(args=args)))


def targets(args):
    resources = Stream(text_of([job("migrate"), job("seed"), running(args)])).everything()
    (command,) = commands_of(resources[-1], "shop")
    return [target.name for target in command.targets(Index(resources, "shop"))]


@pytest.mark.parametrize(
    ("args", "names"),
    [
        (["job", "--timeout=5m", "--quiet", "migrate"], ["migrate"]),
        (["job/seed", "job", "migrate", "job/seed"], ["seed", "migrate"]),
        (["job --timeout=5m \\\n  --for=delete 'seed'"], ["seed"]),
        (["kubectl get job --output=name | migrate"], []),
        (["kubectl get job --output=name\nrun migrate"], []),
        (["kubectl get job\nmigrate"], []),
        (["job", "--selector", "migrate"], []),
    ],
)
def test_a_name_belongs_to_the_kind_before_it(args, names):
    assert targets(args) == names


OPTIONS = st.sampled_from(["--a=1", "--kind=job", "--for=condition=complete", "--url=https://a.b/c?d=e", "--empty="])


@given(st.lists(OPTIONS, min_size=1, max_size=5), st.integers(1, 60), st.sampled_from([None, " ", " \\\n  "]))
@example(["--flag=job"], 5_000, None)
@example(["--flag=job"], 5_000, " ")
def test_any_number_of_options_may_stand_around_a_name(options, repeats, gap):
    """With no name at the end, a scan that backtracks would try every way to split the options."""
    words = ["job", *options * repeats, "migrate", "job", *options * repeats]
    assert targets([gap.join(words)] if gap else words) == ["migrate"]


def test_a_name_that_follows_two_words_for_its_kind_is_replaced_once():
    waiter = running(["jobs", "--kind=job", "migrate", "job/migrate"])
    renamed, following = rendered([job(pod=pod_spec(container(image="app:2"))), waiter], previous=[job(), waiter])
    name = renamed["metadata"]["name"]
    assert following == running(["jobs", "--kind=job", name, f"job/{name}"])
