"""A clean checkout to install from."""

import shutil

from support.commands import ROOT, ok, run


def clone_into(parent):
    """A repository with the files that Git would track now."""
    folder = parent / "helm-postrender"
    listed = ok(run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)).stdout
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    ok(run("git", "init", "--quiet", "--initial-branch=main", folder))
    commit(folder)
    return folder


def commit(folder):
    ok(run("git", "add", "--all", cwd=folder))
    ok(run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test", cwd=folder))
