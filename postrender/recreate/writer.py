"""The only client that changes a cluster."""

from postrender.kube.errors import REFUSALS, ApiError, Reason
from postrender.kube.mutations import Mutations
from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef


class Writer(Mutations):
    is_dry_run = False

    def create_as_helm(self, data: Object) -> Object:
        """Creates it by server-side apply. After a plain create, the next upgrade by Helm 4 would conflict."""
        try:
            return self.apply(data)
        except ApiError as error:
            # Apply refuses a variable or port that is listed twice, which Helm 3 and the server accept.
            if error.reason is not Reason.MALFORMED:
                raise
        return self.create(data)

    def patch_if_there(self, ref: ObjectRef, patch: Object) -> None:
        try:
            self.patch(ref, patch)
        except ApiError as error:
            if error.reason is not Reason.NOT_FOUND:
                raise

    def restore_managers(self, ref: ObjectRef, managers: list[Object]) -> None:
        """Sets the managedFields, so that Helm 4 meets no new conflict and removes nothing that others have set."""
        try:
            if managers:
                self.patch_if_there(ref, {"metadata": {"managedFields": managers}})
        except ApiError as error:
            if error.reason not in REFUSALS:  # a policy that refuses every update must not keep the journal open
                raise
