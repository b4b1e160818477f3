"""The server's own record of pods and Services, event by event, so that no gap is too short to see."""

import json
import socket
import threading
from contextlib import ExitStack, closing, contextmanager

from postrender.manifest.pods import selects
from postrender.manifest.pointer import get
from support.commands import eventually
from support.release import is_ready

_ROOTS = {"networkpolicies": "/apis/networking.k8s.io/v1", "poddisruptionbudgets": "/apis/policy/v1"}


class History:
    def __init__(self, start):
        self.start, self.events = start, []

    def states(self):
        """The pods and Services, each by name, after every change."""
        state = {kind: dict(objects) for kind, objects in self.start.items()}
        yield state
        for _, kind, event in sorted(self.events, key=lambda entry: entry[0]):
            name = event["object"]["metadata"]["name"]
            state[kind][name] = event["object"]
            if event["type"] == "DELETED":
                del state[kind][name]
            yield state

    def fewest_ready(self, prefix):
        return min(
            sum(is_ready(pod) for name, pod in s["pods"].items() if name.startswith(prefix)) for s in self.states()
        )

    def endpoints(self, service):
        """Each set of ready pods that the Service has selected."""

        def selected(state):
            selector = state["services"][service]["spec"]["selector"].items()
            pods = state["pods"].items()
            return frozenset(n for n, pod in pods if is_ready(pod) and selector <= pod["metadata"]["labels"].items())

        return set(map(selected, self.states()))

    def fewest_selected(self, kind, name, pointer):
        """The fewest ready pods that the label selector of a policy or budget has selected."""
        return min(
            sum(
                is_ready(pod) and selects(get(state[kind][name], pointer), pod["metadata"]["labels"])
                for pod in state["pods"].values()
            )
            for state in self.states()
        )

    def fewest_endpoints(self, service):
        return min(map(len, self.endpoints(service)))


@contextmanager
def recording(release, *more_kinds):
    cluster = release.cluster

    def path(kind):
        return f"{_ROOTS.get(kind, '/api/v1')}/namespaces/{release.namespace}/{kind}"

    def by_name(listing):
        return {each["metadata"]["name"]: each for each in listing["items"]}

    def versions(objects):
        return {name: each["metadata"]["resourceVersion"] for name, each in objects.items()}

    def collect(kind, events):
        for event in map(json.loads, events):
            history.events.append((int(event["object"]["metadata"]["resourceVersion"]), kind, event))

    def has_caught_up():
        *_, last = history.states()
        return all(versions(last[kind]) == versions(by_name(cluster.request("GET", path(kind)))) for kind in last)

    listings = {kind: cluster.request("GET", path(kind)) for kind in ("pods", "services", *more_kinds)}
    history = History({kind: by_name(listing) for kind, listing in listings.items()})
    with ExitStack() as stack:
        for kind, listing in listings.items():
            watch = stack.enter_context(closing(cluster.connect()))
            query = f"watch=1&timeoutSeconds=86400&resourceVersion={listing['metadata']['resourceVersion']}"
            watch.request("GET", f"{path(kind)}?{query}", headers=cluster.headers)
            thread = threading.Thread(target=collect, args=[kind, watch.getresponse()], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(watch.sock.shutdown, socket.SHUT_RD)
        yield history
        eventually(has_caught_up)
