"""`make bench`: time beside Kustomize and yq, growth with size, refusals, and the cost within a real upgrade."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.commands import TOOLS, eventually, isolated_env, ok, text_of
from support.controlplane import control_plane
from support.objects import binding, configmap, container, crd, job, pod_spec, reading, service, workload
from support.relay import relay_to
from support.release import Release, helm_env

INSTALLED = Path(sys.argv[1]).resolve()  # the bin folder of a plain, not an editable, installation
POSTRENDER = str(INSTALLED / "postrender")
# A merge patch adds one annotation to any workload. A JSON patch starts faster, but replaces those that are there.
KUSTOMIZE_PATCHES = {
    "merge": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, "
    "spec: {template: {metadata: {annotations: {a: b}}}}}",
    "json": '[{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"a": "b"}}]',
}
YQ = '(select(.kind == "Deployment").spec.template.metadata.annotations.a) = "b"'


def app_objects(apps, version="1"):
    """Each app is a ConfigMap, a Deployment, a Service and a RoleBinding, about 4 kB."""
    objects = []
    for number in range(apps):
        name = f"app-{number}"
        variables = [{"name": f"SETTING_{n}", "value": f"value-{number}-{n}"} for n in range(15)]
        limits = {"limits": {"cpu": "500m", "memory": "1Gi"}}
        main = container(env=variables, envFrom=reading(name)["containers"][0]["envFrom"], resources=limits)
        settings = "".join(f"option_{n} = {version}.{number}.{n}\n" for n in range(80))
        objects += [configmap(name, {"app.conf": settings}), workload(name=name, pod=pod_spec(main), replicas=0)]
        objects += [service(name), binding(name=name)]
    for each in objects:
        each["metadata"]["labels"] = {"helm.sh/chart": f"bench-{version}", "app.kubernetes.io/managed-by": "Helm"}
    return objects


def chart(apps, crds=0, version="1"):
    """A CRD is about 300 kB."""
    leaves = {f"field{n}": {"type": "string", "description": "What this field is for. " * 2} for n in range(50)}
    schema = {"type": "object", "properties": {f"part{n}": {"type": "object", "properties": leaves} for n in range(40)}}
    return text_of(app_objects(apps, version) + [crd("example.com", f"Kind{n}", schema) for n in range(crds)])


def shared_paths(paths, readers):
    """One ConfigMap of paths, and Deployments that read it. Each mounts a common host folder, and one of its own."""
    objects = [configmap(data={"paths": "".join(f"/var/log/app/file-{n}.log\n" for n in range(paths))})]
    for number in range(readers):
        folders = {"logs": "/var/log", "own": f"/srv/app-{number}"}
        pod = reading(volumeMounts=[{"name": name, "mountPath": path} for name, path in folders.items()])
        pod["volumes"] = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
        objects.append(workload(name=f"app-{number}", pod=pod))
    return text_of(objects)


def long_commands(words):
    """A Deployment with a long list of arguments, and a long script that waits for the Job `migrate`."""
    options = [f"--option-{n}=job" for n in range(words)]
    script = "".join(f"kubectl wait job --timeout={n}s migrate -n $NAMESPACE\n" for n in range(words // 8))
    namespace = [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]
    containers = [container("arguments", args=["serve", *options]), container("script", args=[script], env=namespace)]
    return workload(pod=pod_spec(*containers))


def selected_apps(apps, key):
    """Each app is a Deployment and a Service, whose selectors have this key."""
    labels = {f"app-{number}": {key: f"app-{number}", "release": "bench"} for number in range(apps)}
    pairs = ((workload(name=name, labels=each), service(name, selector=each)) for name, each in labels.items())
    return text_of([each for pair in pairs for each in pair])


def measure(command, text, code=0):
    """Seconds, and peak megabytes. A small process runs it, since a child's peak counts its parent's size."""
    probe = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    Path("input.yaml").write_text(text)
    with open("input.yaml") as stdin:
        words = subprocess.check_output([sys.executable, "-S", "-c", probe, *command], stdin=stdin).split()
    assert int(words[0]) == code, command
    return float(words[1]), int(words[2]) / (2**20 if sys.platform == "darwin" else 2**10)


def medians(actions, rounds):
    """In milliseconds. The actions take turns, so that a busy moment slows all alike."""
    times = [[action() for action in actions] for _ in range(rounds)]
    return [statistics.median(column) * 1000 for column in zip(*times, strict=True)]


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peers():
    for name, patch in KUSTOMIZE_PATCHES.items():
        Path(name).mkdir()
        settings = {"resources": ["all.yaml"], "patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}
        Path(name, "kustomization.yaml").write_text(text_of([settings]))
    kustomize = ["sh", "-c", 'cat >"$1/all.yaml" && exec "$0" build "$1"', str(TOOLS / "peers/bin/kustomize")]
    commands = [
        [POSTRENDER, "--offline"],
        *([*kustomize, name] for name in KUSTOMIZE_PATCHES),
        [str(TOOLS / "peers/bin/yq"), YQ],
        [str(INSTALLED / "python"), "-c", "import yaml"],
    ]
    print(
        "| Stream | postrender | Kustomize, merge | Kustomize, JSON | yq | `import yaml` |\n|---|---|---|---|---|---|"
    )
    for apps, crds in ((1, 0), (20, 0), (20, 2), (20, 6), (200, 0)):
        text = chart(apps, crds)
        row = medians([lambda c=command, t=text: measure(c, t)[0] for command in commands], 15)
        print(f"| {apps * 4} objects, {crds} CRDs, {len(text) // 1000} kB |", *(f"{ms:.0f} ms |" for ms in row))


def growth():
    print("\n| Stream | Alone | `--previous`, unchanged | `--previous`, all changed |\n|---|---|---|---|")
    for apps in (500, 5000):
        text = chart(apps)
        Path("same.yaml").write_text(text)
        Path("old.yaml").write_text(chart(apps, version="0"))
        cells = [
            measure([POSTRENDER, flag], text) for flag in ("--offline", "--previous=same.yaml", "--previous=old.yaml")
        ]
        print(f"| {apps * 4} objects, {len(text) / 1e6:.1f} MB |", *(f"{s:.1f} s, {mb:.0f} MB |" for s, mb in cells))


def shapes(list_apps=(200, 800), readers=(125, 500), command_words=(10_000, 40_000), held_apps=(200, 800)):
    """Inputs on which a careless pass is quadratic: four times the size should take four times as long, not sixteen."""
    print("\n| Shape | Takes |\n|---|---|")
    for apps in list_apps:
        text = text_of([{"apiVersion": "v1", "kind": "List", "items": app_objects(apps)}])
        Path("same.yaml").write_text(text)
        seconds, megabytes = measure([POSTRENDER, "--previous=same.yaml"], text)
        print(f"| One `List` of {apps} apps, `--previous`, unchanged | {seconds:.1f} s, {megabytes:.0f} MB |")
    for apps in held_apps:
        Path("old.yaml").write_text(selected_apps(apps, "app"))
        seconds, megabytes = measure([POSTRENDER, "--previous=old.yaml"], selected_apps(apps, "name"))
        print(f"| {2 * apps} objects whose selectors are held | {seconds:.1f} s, {megabytes:.0f} MB |")
    for count in readers:
        seconds, megabytes = measure([POSTRENDER, "--offline"], shared_paths(2 * count, count))
        print(f"| {2 * count} paths in one ConfigMap, {count} readers | {seconds:.1f} s, {megabytes:.0f} MB |")
    for words in command_words:
        old, new = ([job(pod=pod_spec(container(image=image))), long_commands(words)] for image in ("a:1", "a:2"))
        Path("old.yaml").write_text(text_of(old))
        seconds, megabytes = measure([POSTRENDER, "--previous=old.yaml"], text_of(new))
        print(f"| {words} arguments and a script as long, a Job renamed | {seconds:.1f} s, {megabytes:.0f} MB |")


def refusals():
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
    print("\n| Past the limit on | Refused in |\n|---|---|")
    for name, text in (("size", "#" * (65 << 20)), ("nesting", "a: " + "[" * 10**7), ("aliases", bomb)):
        print("| {} | {:.1f} s, {:.0f} MB |".format(name, *measure([POSTRENDER], text, code=2)))


def upgrades(folder, cases=((20, 0, 21), (20, 50, 5), (200, 0, 3))):
    """A case is the number of apps, the milliseconds added to each request, and the rounds."""
    print("\n| `helm upgrade` | Plain | With postrender |\n|---|---|---|")
    delays = {}
    with control_plane(folder) as cluster, relay_to(cluster, folder) as relay:
        for version in (3, 4):
            helm, plugins = helm_env(version, folder / f"helm{version}", INSTALLED.parent)
            path = os.pathsep.join([str(helm), str(INSTALLED), os.environ["PATH"]])
            os.environ.update(PATH=path, HELM_PLUGINS=str(plugins), KUBECONFIG=str(cluster.kubeconfig))
            for apps, latency, rounds in cases:
                relay.hook = lambda request, forward, ms=latency: time.sleep(ms / 1000) or forward()
                text, env = chart(apps), relay.env if latency else None
                actions = [timed_upgrade(Release(cluster, folder), text, plain, env) for plain in (True, False)]
                case = f"Helm {version}, {apps * 4} objects" + (f", {latency} ms more a request" if latency else "")
                print(f"| {case} |", *(f"{ms:.0f} ms |" for ms in medians(actions, rounds)))
            delays[version] = max(verify_delay(Release(cluster, folder)) for _ in range(3))
    print("\n| The last old pod goes | `verify` returns after |\n|---|---|")
    for version, delay in delays.items():
        print(f"| Helm {version} | {delay:.1f} s |")


def timed_upgrade(release, text, plain, env):
    """Installs the chart, and returns an action that times one upgrade to the same."""

    def upgrade():
        ok(release.upgrade(text, plain=plain, env=env))

    upgrade()
    return lambda: timed(upgrade)


def verify_delay(release):
    """Seconds from the last old pod's going to the command's return."""
    ok(release.upgrade([configmap(), workload(pod=reading())]))
    old = "pod/" + release.await_pods(1)[0]["metadata"]["name"]
    release.patch(old, {"metadata": {"finalizers": ["example.com/shutting-down"]}})
    ok(release.upgrade([configmap(data={"a": "2"}), workload(pod=reading())]))
    eventually(lambda: "deletionTimestamp" in release.get(old)["metadata"])
    command = [POSTRENDER, "verify", "--release=rel", "-n", release.namespace]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as verify:
        assert b"1 stale" in verify.stderr.readline()
        release.patch(old, {"metadata": {"finalizers": None}})
        return timed(verify.wait)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        own_env = isolated_env(scratch)
        os.environ.clear()
        os.environ.update(own_env)
        peers()
        growth()
        shapes()
        refusals()
        upgrades(Path(scratch))
