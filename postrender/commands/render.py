"""The filter and `plan`, which differ only in what they print."""

import os
from collections.abc import Callable

from postrender.baseline import Baseline
from postrender.cluster.caller import Caller, is_helm_4_plugin
from postrender.config import Config
from postrender.errors import Error
from postrender.files import read_text, write_private
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.output import report
from postrender.output.streams import tell, write_out
from postrender.pipeline import Result, process


def filter_manifests(options: Options, caller: Caller | None) -> int:
    if path := options.get("--capture"):
        if caller and caller.changes_cluster:
            raise Error("--capture changes nothing, so it is only for `helm template` and --dry-run")
        text = read_input()
        write_private(path, text)
        write_out([text])
        return 0
    if options.has("--offline") and caller and caller.changes_cluster and caller.verb == "upgrade":
        raise Error("--offline would undo earlier renames, so it is refused under a real `helm upgrade`")
    result = _run(options, caller)
    # Helm deletes whatever a partial stream leaves out, so nothing is written until all of it is sure.
    documents = [] if result.blocked else result.stream.render()
    write_report(result, options)
    if notices := report.notices(result, options.has("--quiet")):
        tell(notices, caller, failed=result.blocked)
    write_out(documents)
    return int(result.blocked)


def plan(options: Options) -> int:
    from postrender.output.diff import diffs
    from postrender.output.plan import Style, plan_text

    result = _run(options, None)
    require_objects(result.stream)
    documents = result.stream.render()
    diff = "".join(diffs(result, documents)) if options.has("--diff") else None
    write_report(result, options, diff)
    if options.get("--output") == "json":
        write_out([report.as_json(result, diff)])
    else:
        write_out([plan_text(result, diff, Style.of_terminal(1), options.has("--quiet"))])
    return int(result.blocked)


def read_input() -> str:
    if os.isatty(0):
        raise Error("manifests come on stdin: try `helm template CHART | postrender plan`, or --help")
    return read_text(0, "the input")


def require_objects(stream: Stream) -> None:
    """Outside Helm, an empty pipe usually means that the command before it failed."""
    if not stream.has_objects():
        raise Error(f"{stream.origin} holds no Kubernetes objects")


def write_report(result: Result, options: Options, diff: str | None = None) -> None:
    if path := options.get("--report"):
        write_private(path, report.as_json(result, diff))


def _run(options: Options, caller: Caller | None) -> Result:
    await_baseline = _start_baseline(options, caller)
    config = Config.load(options.config, options.all("--profile"))
    return process(Stream(read_input()), config, options, await_baseline)


def _start_baseline(options: Options, caller: Caller | None) -> Callable[[], Baseline]:
    namespace = options.get("--namespace") or (caller.namespace if caller else "")
    if path := options.get("--previous"):
        previous = Stream(read_text(path, path), path)
        previous.check()
        require_objects(previous)
        return lambda: Baseline(namespace, path, previous)
    name = options.get("--release")
    if not name and not options.has("--offline"):
        if not caller and is_helm_4_plugin() and not options.command:
            raise Error("cannot see Helm's command line; pass --post-renderer-args=--release=NAME, or --offline")
        name = caller.release() if caller else None
    if not name:
        return lambda: Baseline(namespace)
    from postrender.cluster.connection import Connection
    from postrender.cluster.release import Release

    return Release(name, Connection(options, caller)).baseline
