"""Deletes an object and creates its successor: the only code that changes a cluster.

Each step looks at the cluster first, so that after an interruption all of them can simply run again.
"""

import time

from postrender.cluster.connection import Connection, address_of
from postrender.cluster.journal import Journal, Swap
from postrender.cluster.process import NOT_FOUND, Reply, time_limit
from postrender.errors import Error
from postrender.manifest.pointer import Object, find, get, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.selector import terms

_CREATE_FLAGS = ("--field-manager=helm", "--validate=false", "--filename=-", "--output=name")


class Swapper:
    def __init__(self, connection: Connection, journal: Journal, swap: Swap) -> None:
        self._connection, self._journal, self._swap = connection, journal, swap
        self._old = Resource(swap.old)

    def live(self) -> Object | None:
        return next(iter(self._connection.get(address_of(self._old), namespace=self._old.namespace)), None)

    def never_began(self) -> bool:
        live = self.live()
        return get(live, "/metadata/uid") == self._swap.uid and not get(live, "/metadata/deletionTimestamp")

    def carry_out(self) -> None:
        self._journal.record(self._swap)
        try:
            self._delete()
            refusal = self._create()
            if self._swap.undoing:
                self._restore()
            if self._swap.keeps_owners or self._swap.undoing:
                self._restore_owners()
        except (Error, KeyboardInterrupt) as error:
            advice = f"Run the same command again to finish; the old object is saved in {self._journal.folder}"
            raise Error(f"{self._swap.label}: {str(error) or 'interrupted'}. {advice}") from None
        self._journal.close(self._swap)
        if self._swap.undoing:
            cause = f" ({refusal.cause})" if refusal else ""
            raise Error(f"{self._swap.label}: the new object was refused{cause}, so the old one is back")

    def _delete(self) -> None:
        if self.never_began():
            cascade = "orphan" if self._swap.orphans else "background"
            reply = self._kubectl("delete", address_of(self._old), f"--cascade={cascade}", "--wait=false")
            reply.or_fail("delete it")
        deadline = time.monotonic() + time_limit()
        while get(self.live(), "/metadata/uid") == self._swap.uid:
            if time.monotonic() > deadline:
                raise Error("it is still being deleted, held by a finalizer")
            time.sleep(0.1)

    def _create(self) -> Reply | None:
        """Returns the server's reply if it refused."""
        if self._swap.undoing or self.live():
            return None
        self._note_orphans()
        # Before the create, or the new controller would not adopt them, and would start pods of its own.
        reply = self._relabel(dict.fromkeys(self._swap.old_labels, self._swap.labels))
        if reply.ok:
            reply = self._apply(self._swap.new)
        if reply.ok or self.live():  # a create may have worked although its answer was lost
            return None
        self._swap.undoing = True
        self._journal.record(self._swap)
        return reply

    def _restore(self) -> None:
        if not self.live():
            relabelled = self._relabel(self._swap.old_labels)
            self._plain_create(self._swap.old).or_fail("create either the new object or the old one")
            relabelled.or_fail("put back the labels of what it owned")

    def _note_orphans(self) -> None:
        """What matches the old selector and has no controller is what the old object owned."""
        swap = self._swap
        selector = ",".join(map(str, terms(get_map(swap.old, "/spec/selector"))))
        if not (swap.labels and swap.owned_kinds and selector):
            return
        kinds = ",".join(swap.owned_kinds)
        for orphan in self._connection.get(kinds, f"--selector={selector}", namespace=self._old.namespace):
            if not any(flag for _, flag in find(orphan, "/metadata/ownerReferences/*/controller")):
                labels = get_map(orphan, "/metadata/labels")
                swap.old_labels.setdefault(address_of(Resource(orphan)), {key: labels.get(key) for key in swap.labels})
        self._journal.record(swap)

    def _relabel(self, labels_by_address: dict[str, Object]) -> Reply:
        """One call for all that get the same labels, since nothing controls them meanwhile."""
        batches: dict[tuple[str, ...], list[str]] = {}
        for address, labels in labels_by_address.items():
            words = tuple(f"{key}-" if value is None else f"{key}={value}" for key, value in labels.items())
            batches.setdefault(words, []).append(address)
        for words, addresses in batches.items():
            reply = self._kubectl("label", "--overwrite", "--", *addresses, *words)
            only_gone = reply.says(NOT_FOUND) and not reply.says(rf"^(?!{NOT_FOUND}).")
            if not (reply.ok or only_gone):
                return reply
        return Reply(True, "", "")

    def _apply(self, data: Object) -> Reply:
        """As Helm 4 would have made it: after `kubectl create`, its next upgrade would conflict."""
        reply = self._kubectl("apply", "--server-side", *_CREATE_FLAGS, stdin=data)
        # Apply refuses a variable or port that is listed twice, which Helm 3 and the server accept.
        return self._plain_create(data) if reply.says("failed to create typed patch object") else reply

    def _plain_create(self, data: Object) -> Reply:
        return self._kubectl("create", *_CREATE_FLAGS, stdin=data)

    def _restore_owners(self) -> None:
        """Otherwise Helm would own what others set, and its next upgrade would drop an autoscaled replica count."""
        if self._swap.owners:
            patch = {"metadata": {"managedFields": self._swap.owners}}
            reply = self._connection.patch(address_of(self._old), patch, namespace=self._old.namespace)
            reply.or_fail("restore its field owners")

    def _kubectl(self, *arguments: str, stdin: Object | None = None) -> Reply:
        return self._connection.kubectl(*arguments, namespace=self._old.namespace, stdin=stdin)
