"""Decisions for given verdicts, in the process and with no server."""

from types import SimpleNamespace

from postrender.config.load import Config
from postrender.context import Context
from postrender.helm.command_line import CommandLine
from postrender.helm.hooks import Hooks
from postrender.helm.revisions import Baseline, Revisions
from postrender.kube.errors import ApiError
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from support.commands import text_of


def error(reason, message="", field=None):
    causes = [{"field": field, "reason": "FieldValueInvalid", "message": "Invalid value"}] if field else []
    return ApiError("update", reason, {"message": message, "details": {"causes": causes}})


def scene(old, new, *helm_flags, is_live=False, others=(), **settings):
    """Returns the new stream and its context. With `is_live`, the cluster holds the old objects and the `others`."""
    deployed, stream = Stream(text_of(old)), Stream(text_of(new))
    baseline = Baseline("shop", "revision 1", deployed, "rel")
    line = CommandLine(["upgrade", "rel", "chart", *helm_flags])
    revisions = Revisions(baseline, stream)
    context = Context(Config({}, []), Options(**settings), baseline, revisions, helm_line=line)
    if not is_live:
        return stream, context
    live = {Resource(each).ref: Resource(each) for each in [*old, *others]}
    release = SimpleNamespace(
        owner=baseline.owner,
        line=line,
        cluster=SimpleNamespace(list_of=lambda kind: []),
        rehearsal=SimpleNamespace(live=live.get, live_if_readable=live.get),
    )
    return stream, context._replace(live=release, hooks=Hooks(lambda: stream))
