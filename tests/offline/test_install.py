"""Each way to install, outside the checkout, from packages that `make test` has already fetched."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from support.commands import ROOT, TOOLS, examples, ok, run, write_program
from support.installing import clone_into, commit
from support.release import MAKE_INCLUDE

from postrender import __version__

DEMO = ROOT / "testdata/demo"
TEMPLATE = ("helm", "template", DEMO, "--post-renderer")
PIP_INSTALL, PLUGIN_INSTALL = examples("README.md", "sh")[:2]
INSTALL_WHEEL, UNINSTALL_WHEEL, INSTALL_ARCHIVE, UNINSTALL_ARCHIVE = examples("docs/install.md", "sh")
helm_3, helm_4 = (pytest.mark.parametrize("helm", [version], indirect=True) for version in (3, 4))


@pytest.fixture(scope="module", autouse=True)
def _no_package_index():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(TOOLS / "wheels"))
        yield


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # A test must neither fetch tools nor change the checkout.
    left_alone = (".tools/venv/bin/ready", ".tools/helm4/ready")
    ok(run("make", "dist", f"DIST={folder}", *(f"--old-file={path}" for path in left_alone), cwd=ROOT))
    return folder


@pytest.fixture
def home(tmp_path):
    """The variables of a user who has no plugins yet, and whose folder needs quoting."""
    return {"HOME": tmp_path / "it's home", "HELM_PLUGINS": None}


@pytest.fixture
def clone(tmp_path):
    return clone_into(tmp_path)


def does_its_job(renderer, env=None):
    output = ok(run(*TEMPLATE, renderer, "--post-renderer-args=--always-rename", env=env)).stdout
    return all(word in output for word in ("checksum.postrender/", "original-name", "/etc/origin/master/htpasswd"))


@helm_3
@pytest.mark.slow
def test_the_wheel_installs_with_its_makefile_and_uninstalls(helm, dist, tmp_path):
    ok(run(sys.executable, "-m", "venv", "venv"))
    env = {"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"}
    ok(run("sh", "-ec", INSTALL_WHEEL, cwd=dist, env=env))
    assert does_its_job("venv/bin/postrender")
    makefile = Path(ok(run("venv/bin/postrender", "--makefile")).stdout.strip())
    assert makefile.is_relative_to(tmp_path) and makefile.is_file()
    assert "--profile" in ok(run("venv/bin/postrender", "--completion=bash")).stdout
    ok(run("sh", "-ec", UNINSTALL_WHEEL, env=env))
    assert not Path("venv/bin/postrender").exists()


@helm_4
@pytest.mark.slow
def test_the_archive_installs_with_its_command_and_makefile_and_uninstalls(helm, dist, tmp_path):
    env = {"HOME": tmp_path, "HELM_PLUGINS": None}
    ok(run("sh", "-ec", INSTALL_ARCHIVE, cwd=dist, env=env))
    assert does_its_job("postrender", env)
    assert ok(run("helm", "postrender", "--version", env=env)).stdout == f"postrender {__version__}\n"
    template = ("helm", "postrender", "template", "rel", DEMO, "--post-renderer=postrender")
    assert "checksum.postrender/" in ok(run(*template, env=env)).stdout
    Path("Makefile").write_text(f"RELEASE = rel\n{MAKE_INCLUDE}\n")
    assert (
        ok(run("make", "--dry-run", "verify", env=env))
        .stdout.strip()
        .startswith(f"{tmp_path}/.local/share/helm/plugins/")
    )
    ok(run("sh", "-ec", UNINSTALL_ARCHIVE, env=env))
    assert list(Path(".local/share/helm/plugins").iterdir()) == []


@helm_3
@pytest.mark.parametrize("source", [".", '"git+file://$PWD"'], ids=["folder", "git"])
@pytest.mark.long
def test_pip_installs_it_from_a_clone(helm, clone, source):
    ok(run("sh", "-ec", PIP_INSTALL.replace("install .", f"install {source}"), cwd=clone))
    shutil.rmtree(clone / "postrender")
    assert does_its_job(str(clone / ".venv/bin/postrender"))


@helm_4
@pytest.mark.long
def test_helm_installs_and_updates_the_plugin_from_git(helm, clone, home):
    ok(run("sh", "-ec", PLUGIN_INSTALL, cwd=clone, env=home))
    assert does_its_job("postrender", home)
    (clone / "postrender/__init__.py").write_text('__version__ = "99.0.0"\n')
    commit(clone)
    ok(run("helm", "plugin", "update", "postrender", env=home))
    assert ok(run("helm", "postrender", "--version", env=home)).stdout == "postrender 99.0.0\n"


@helm_4
@pytest.mark.long
def test_the_install_hook_names_the_cause_and_its_advice_works(helm, dist, home):
    old = write_program("old-python", '[ "$1" = -V ] && echo Python 3.8.0')
    failed = run("sh", "-ec", INSTALL_ARCHIVE, cwd=dist, env=home | {"POSTRENDER_PYTHON": "absent-python"})
    assert failed.returncode
    assert "Python 3.10 or newer is needed, and absent-python was not found" in failed.stderr
    retry = re.search("run: (.*)", failed.stderr)[1]
    assert "is Python 3.8" in run("sh", "-c", retry, env=home | {"POSTRENDER_PYTHON": old}).stderr
    ok(run("sh", "-c", retry, env=home))
    assert does_its_job("postrender", home)
    ok(run("helm", "postrender", "--version", env=home))


def test_the_plugin_the_package_and_the_manual_have_one_version():
    assert yaml.safe_load((ROOT / "plugin.yaml").read_text())["version"] == __version__
    assert set(re.findall(r"postrender-([0-9.]*[0-9])", (ROOT / "docs/install.md").read_text())) == {__version__}
