"""Host paths as the API server gets them, under both Helms."""

from support.commands import ok
from support.hostpaths import CONTAINERD, K3S_SOCKET, mounting, with_config
from support.objects import configmap


def test_the_moved_host_path_arrives(release):
    ok(release.upgrade_demo())
    volumes = release.get("deployment/login")["spec"]["template"]["spec"]["volumes"]
    assert volumes[1]["hostPath"]["path"] == "/etc/origin/master/htpasswd"


def test_a_profile_that_is_left_out_changes_nothing_until_none_is_given(release):
    chart = [configmap(data={"socket": f"/host{CONTAINERD}"}), with_config(mounting("/", "/host"))]
    ok(release.upgrade(chart, args=["--profile=k3s"]))
    assert "the release remembers the profile k3s" in ok(release.upgrade(chart)).stderr
    assert release.get("configmap/settings")["data"] == {"socket": f"/host{K3S_SOCKET}"}
    assert release.get("deployment/web")["metadata"]["generation"] == 1
    ok(release.upgrade(chart, args=["--profile=none"]))
    ok(release.upgrade(chart))
    assert release.get("configmap/settings")["data"] == {"socket": f"/host{CONTAINERD}"}
