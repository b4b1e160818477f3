"""Options in the config file, and settings for one release."""

from pathlib import Path

import pytest
import yaml
from support.commands import checksums, findings, load, ok, postrender, rendered, run, write_program
from support.objects import binding, claim, configmap, reading, statefulset, workload
from support.release import write_chart

from postrender.config.load import read_settings

TYPES = {"block", "hold", "recreate", "rename"}


def decided(old, new, config, *args):
    return {each["type"] for each in findings([new], *args, previous=[old], config=config)} & TYPES


@pytest.mark.parametrize(
    ("config", "typed", "expected"),
    [
        ({}, [], {"rename"}),
        ({"strategies": {"RoleBinding/access": "hold"}}, [], {"hold"}),
        ({"strategies": ["rolebinding/*=hold"]}, [], {"hold"}),
        ({"strategies": {"RoleBinding/access": "recreate"}}, [], {"block"}),
        ({"strategies": {"RoleBinding/access": "recreate"}, "recreate": True}, [], {"recreate"}),
        ({"strategies": {"RoleBinding/access": "recreate"}, "recreate": False}, ["--recreate"], {"recreate"}),
        ({"strategies": {"RoleBinding/access": "hold"}}, ["--strategy=RoleBinding/*=rename"], {"rename"}),
        ({"strategies": {"RoleBinding/access": "hold"}}, ["--strategy=Job/*=rename"], {"hold"}),
        ({"failOn": ["rename"]}, ["--fail-on=hold"], {"rename", "block"}),
    ],
)
def test_the_file_takes_options_and_what_is_typed_wins(config, typed, expected):
    assert decided(binding(), binding("edit"), config, *typed) == expected


def test_a_typed_option_takes_back_the_files_consent():
    old, new = statefulset(), statefulset(serviceName="other")
    assert decided(old, new, {"recreate": True}) == {"recreate"}
    assert decided(old, new, {"recreate": True}, "--no-recreate") == {"block"}


def test_consents_to_delete_add_up():
    options = {
        "previous": [configmap(), claim("a"), claim("b")],
        "config": {"allowDelete": ["PersistentVolumeClaim/a"]},
    }
    assert postrender([configmap()], **options).returncode == 1
    ok(postrender([configmap()], "--allow-delete=PersistentVolumeClaim/b", **options))


def test_a_program_is_found_from_the_files_folder_and_a_typed_one_takes_its_place():
    Path("the team").mkdir()
    write_program("the team/stamp", 'sed "s/name: settings/name: ${1:-of-file}/"')
    for before, name in (("./stamp", "of-file"), (["./stamp given"], "given")):
        Path("the team/settings.yaml").write_text(yaml.safe_dump({"before": before}))
        assert rendered([configmap()], "--config=the team/settings.yaml") == [configmap(name)]
    assert rendered([configmap()], "--config=the team/settings.yaml", "--before=cat") == [configmap()]


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("other", {"recreate": False, "profiles": ["k3s"]}),
        ("shop-test", {"recreate": True, "profiles": ["k0s"]}),
        ("shop-prod", {"recreate": False, "profiles": ["k0s"]}),
    ],
)
def test_a_releases_name_counts_over_a_glob_and_that_over_the_rest(release, expected):
    releases = {"shop-prod": {"recreate": False}, "shop-*": {"recreate": True, "profiles": ["k0s"]}, "empty": None}
    config = {"recreate": False, "profiles": ["k3s"], "releases": releases}
    Path("settings.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    assert read_settings("settings.yaml", release) == expected
    assert read_settings("settings.yaml", None) == config


def test_helm_template_picks_the_settings_of_its_release(helm):
    chart = write_chart(Path("chart"), [configmap(), workload(pod=reading())])
    Path("settings.yaml").write_text("releases: {reloads: {noChecksum: [ConfigMap/set*]}}")

    def stamped(release):
        command = ("helm", "template", release, chart, "--post-renderer=postrender")
        return list(checksums(load(ok(run(*command, env={"POSTRENDER_CONFIG": "settings.yaml"})).stdout)[1]))

    assert (stamped("reloads"), stamped("other")) == ([], ["configmap-settings"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("releases:\n  shop:\n    recreat: true\n", 'line 3: unknown key "recreat"'),
        ("releases: {shop: {releases: {}}}", "cannot have releases of its own"),
        ("allowDelete: [orders]", "must be a Kind/name"),
        ("strategies: {Job/migrate: renam}", 'did you mean "rename"'),
        ("timeout: soon", "config.yaml: --timeout takes a duration"),
    ],
)
def test_a_mistake_is_named(text, words):
    result = postrender([configmap()], config=text)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_opting_out_on_a_deployed_release_restarts_nothing():
    deployed = rendered([configmap(), workload(pod=reading())])
    changed = [configmap(data={"a": "2"}), workload(pod=reading())]
    assert rendered(changed, "--no-checksum=configmap/settings", previous=deployed)[1] == deployed[1]
    assert rendered(changed, previous=deployed)[1] != deployed[1]
