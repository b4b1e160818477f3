"""Installs one set of programs from conda-forge into .tools/NAME. No conda is needed."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
PACKAGES = {
    "helm3": ["kubernetes-helm 3.19.*"],
    "helm4": ["kubernetes-helm 4.2.*"],
    "kubernetes": ["kubernetes-client 1.34.*", "kubernetes-server 1.34.*", "etcd"],
    # The oldest and newest versions that docs/tested.md names, where they are not those above.
    "helm3-oldest": ["kubernetes-helm 3.14.*"],
    "helm4-oldest": ["kubernetes-helm ==4.0.0"],
    "kubernetes-oldest": ["kubernetes-client 1.25.*", "kubernetes-server 1.25.*", "etcd"],
    "python-oldest": ["python 3.10.*"],
    "python-newest": ["python 3.15.*"],
    "peers": ["kustomize", "go-yq"],
    "helmfile": ["helmfile 1.*"],
    "shells": ["zsh", "fish"],
}


async def fetch(name: str) -> None:
    gateway = Gateway(cache_dir=TOOLS / "cache" / "index")
    records = await solve(["conda-forge"], PACKAGES[name], gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=TOOLS / name, cache_dir=TOOLS / "cache" / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1]))
    os._exit(0)  # the threads of py-rattler sometimes crash Python's normal exit
