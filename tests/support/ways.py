"""Reading what postrender prints, and doing as it says."""

import re
import shlex

from postrender.manifest.as_stored import missing_fields
from support.commands import eventually, ok, run

_OUR_OPTIONS = ("--strategy", "--recreate", "--allow-delete")


class WayFollowed(Exception):
    """Ends a test early, since the release is no longer as the test expects."""


def blocked(release, manifests, *flags, **options):
    """Runs an upgrade that postrender must stop before Helm has stored a revision, and returns the notices.

    test_offered_ways.py runs the caller again for each offered way, with the number of ways to pass over first.
    """
    before = release.revisions()
    result = release.upgrade(manifests, *flags, **options)
    assert "postrender: block:" in result.stderr, result.stderr
    assert (result.returncode, release.revisions()) == (1, before)
    if hasattr(release, "ways_to_pass_over"):
        _follow_the_chosen_way(release, result.stderr, manifests, flags, options)
    return result.stderr


def _follow_the_chosen_way(release, notices, manifests, flags, options):
    """Every other block is lifted by its first way."""
    blocks = [list(filter(_can_be_followed, ways_in(text))) for text in notices.split("postrender: block:")[1:]]
    choices = [(way, ways) for ways in blocks for way in ways] if all(blocks) else []
    if release.ways_to_pass_over >= len(choices):
        release.ways_to_pass_over -= len(choices)
        return
    chosen, its_ways = choices[release.ways_to_pass_over]
    words = []
    for way in dict.fromkeys([chosen, *(ways[0] for ways in blocks if ways is not its_ways)]):
        if way.startswith("--"):
            words += shlex.split(way)
        else:
            command = way.replace("CHART", str(release.chart)).replace("recreate --release", "recreate --yes --release")
            ok(run("sh", "-c", command))
    ours = [*options.get("args", ()), *(word for word in words if word.startswith(_OUR_OPTIONS))]
    helms = [*flags, *(word for word in words if not word.startswith(_OUR_OPTIONS))]
    attempts = []

    def is_no_longer_blocked():
        attempts.append(release.upgrade(manifests, *helms, **options | {"args": ours}))
        return chosen.startswith("--") or "postrender: block:" not in attempts[-1].stderr

    eventually(is_no_longer_blocked)  # the server needs a moment to notice a new CRD
    ok(attempts[-1])
    assert lost_fields(release) == [], chosen
    raise WayFollowed


def _can_be_followed(way):
    """To ignore an object promises nothing, and an edit by hand needs a person."""
    return not (way.endswith("=ignore") or " edit " in way)


def lost_fields(release):
    """The fields of the release's manifest that the cluster does not have."""
    lost = []
    for wanted in release.manifest():
        group = wanted["apiVersion"].rpartition("/")[0]
        live = release.get(
            f"{wanted['kind']}.{group}/{wanted['metadata']['name']}".replace("./", "/"), "--show-managed-fields=false"
        )
        lost += [field.name for field in missing_fields(wanted, live)]
    return lost


def ways_in(text):
    """Each way forward, less its comment."""
    return [way.partition("  # ")[0] for way in dict.fromkeys(re.findall(r"(?m)^ +> (.*)", text))]


def follow(release, way, manifests, *flags):
    """Upgrades with the options of a way forward."""
    words = shlex.split(way)
    ours = [word for word in words if word.startswith(_OUR_OPTIONS)]
    return ok(release.upgrade(manifests, *flags, *(word for word in words if word not in ours), args=ours))


def passes_like_plain_helm(release, prepare, manifests, *flags, env=None):
    """`prepare` sets the scene, once for each. Returns postrender's notices."""
    prepare()
    ok(release.upgrade(manifests, *flags, plain=True, env=env))
    prepare()
    return ok(release.upgrade(manifests, *flags, env=env)).stderr
