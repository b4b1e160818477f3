"""Rewrites host paths: in volumes, and in the command lines, variables and ConfigMaps that name them."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.filters.hostpaths.edit_text import edit_text
from postrender.filters.hostpaths.forgotten import ForgottenProfiles, node_paths
from postrender.filters.hostpaths.moves import Moves, below
from postrender.filters.hostpaths.readers import Reader, Readers
from postrender.filters.hostpaths.texts import Opener, Text, paths_in, texts_of, variable_openers
from postrender.filters.hostpaths.volumes import Volumes
from postrender.findings import Finding, FindingType
from postrender.manifest.index import Index
from postrender.manifest.pods import PodTemplate, config_sources, env_reads, mounts
from postrender.manifest.pointer import Object, get_text, join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream


def rewrite_host_paths(stream: Stream, context: Context) -> list[Finding]:
    config, auto = context.config, None
    if config.picks_profiles:
        from postrender.filters.hostpaths.auto_profile import AutoProfile

        auto = AutoProfile(context)
    findings, all_moves = (auto.notes(), auto.all_moves) if auto else ([], [Moves(config)])
    kinds = {"ConfigMap", "Secret", "PersistentVolume", *(rule.scope.kind for rule in config.workloads)}
    words = {"hostPath", *(word for moves in all_moves for word in moves.words)}
    if not any(document.may_hold(kinds) and document.may_mention(words) for document in stream.documents):
        return findings
    sources = config_sources(stream)
    forgotten = ForgottenProfiles(context.revisions.deployed) if context.revisions.exist else None
    # A hook and a regular object may share a name, and take turns under it.
    indexes = [Index((s for s in sources if bool(s.hooks) is is_hook), context.namespace) for is_hook in (False, True)]
    readers: dict[Resource, list[Reader]] = {source: [] for source in sources}
    for pod in config.workloads_in(stream):
        nodes = auto.nodes_for(pod) if auto else {all_moves[0]: "every node"}
        findings += auto.review(pod, nodes) if auto else ()
        of_chart = node_paths(pod) if forgotten else None
        volumes = Volumes(pod, nodes)
        findings += volumes.findings
        for pointer, container in pod.containers():
            reader = Reader(volumes.mounts_of(pointer), tuple(nodes), tuple(nodes.values()))
            findings += _warn_of_stranded_mounts(pod, container, reader) if volumes.findings else ()
            itself = Readers([reader])
            for text in list(texts_of(container, pointer)):
                findings += edit_text(pod.resource, text, itself, all_moves)
            for kind, name, of_source in _reads(pod, container, reader):
                for source in filter(None, (index.find(kind, name, pod.resource.namespace) for index in indexes)):
                    readers[source].append(of_source)
        findings += forgotten.of_pod(pod, of_chart, next(iter(nodes))) if forgotten and of_chart else ()
    for source in sources:
        its_readers, contents = Readers(readers[source]), source.content()
        for key, content in contents.items():
            text = Text(join("/data", key), content.decode(errors="replace"), f"key {key}", key=key)
            findings += edit_text(source, text, its_readers, all_moves)
        findings += forgotten.of_config(source, contents, readers[source]) if forgotten else ()
    for volume in stream.select({"PersistentVolume"}):
        findings += (finding for moves in all_moves for finding in _warn_of_persistent(volume, moves))
    return findings


def _reads(pod: PodTemplate, container: Object, reader: Reader) -> Iterator[tuple[str, str, Reader]]:
    mounted, openers = {get_text(mount, "/name") for _, mount in mounts(container)}, variable_openers(container)
    for read in (*pod.volume_reads(), *env_reads(container)):
        if read.volume is None or read.volume in mounted:
            opener = openers.get(read.variable or "", Opener.UNKNOWN)
            yield read.kind, read.name, reader._replace(keys=read.keys, opener=opener)


def _warn_of_persistent(volume: Resource, moves: Moves) -> Iterator[Finding]:
    for pointer in ("/spec/hostPath/path", "/spec/local/path"):
        move = moves.of(path := get_text(volume.data, pointer))
        if move.matters:
            why = "a PersistentVolume's source is immutable, and its data would not follow"
            yield Finding(FindingType.WARNING, volume, f"{path} is not moved to {move.path}: {why}")
        else:
            yield from (Finding(FindingType.WARNING, volume, each) for each in (*move.warnings, *move.volume_warnings))


def _warn_of_stranded_mounts(pod: PodTemplate, container: Object, reader: Reader) -> Iterator[Finding]:
    """A CSI registrar may write beside its registration path, into an emptyDir mounted there."""
    moves = reader.moves[0]
    for text in texts_of(container):
        for path in (match[0] for match, opener in paths_in(text) if opener is Opener.NODE):
            for mount in reader.mounts.all if moves.of(path).matters else ():
                if mount.host is None and below(path, mount.path) is not None:
                    message = (
                        f"container {get_text(container, '/name')}: the mount at {mount.path} is not a host path and "
                        f"stays; if the container writes beside {moves.of(path).path}, move it with a patch"
                    )
                    yield Finding(FindingType.WARNING, pod.resource, message)
