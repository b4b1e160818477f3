"""Takes each workload, and the config that it reads, through the host path rules."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.filters.hostpaths.edit_text import Reader, Readers, edit_text
from postrender.filters.hostpaths.memory import Memory
from postrender.filters.hostpaths.rules import Moves, may_have_paths
from postrender.filters.hostpaths.text import Opener, Text, paths_in, texts_of, variable_openers
from postrender.filters.hostpaths.volumes import Volumes
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import PodTemplate, Read, config_sources, env_reads, mounts
from postrender.manifest.pointer import Object, get_text, join
from postrender.manifest.resource import Index, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Problem


def rewrite_workloads(stream: Stream, context: Context, named: Moves) -> list[Problem | Finding]:
    """`named` has the rules that the user gave."""
    auto = None
    if context.config.picks_profiles:
        from postrender.filters.hostpaths.auto import AutoProfile

        auto = AutoProfile(context, named)
    found: list[Problem | Finding] = [*auto.notes()] if auto else []
    memory = Memory(stream, context)
    all_moves = memory.all_moves(auto.all_moves if auto else [named])
    if not may_have_paths(stream, context.config, all_moves):
        return found

    pods = context.config.workloads_in(stream)
    sources = _Sources(stream, context.namespace)
    edits_before = {each: each.edits for each in (*(pod.resource for pod in pods), *config_sources(stream))}
    rules_of: dict[PodTemplate, tuple[Moves, Moves]] = {}
    for pod in pods:
        nodes = auto.nodes_for(pod) if auto else {named: "every node"}
        applied = memory.recall(pod, list(nodes))
        if auto:
            found += auto.review(pod, applied)
        found += _rewrite_pod(pod, {applied[given]: names for given, names in nodes.items()}, sources)
        # If the nodes disagree about one of the pod's paths, the run stops. So any one kind of node will do.
        rules_of[pod] = next(iter(applied.items()))
    found += sources.rewrite(all_moves)

    rewritten = {each for each, edits in edits_before.items() if each.edits > edits}
    for workload, (given, moves) in rules_of.items():
        its_config = sources.read_by(workload)
        found += memory.check_unrecorded_moves(workload, its_config, moves)
        has_moved = not rewritten.isdisjoint([workload.resource, *its_config])
        memory.store(workload, moves, has_moved)
        if has_moved:
            found += memory.explain(workload, given, moves)
    for volume in stream.select({"PersistentVolume"}):
        found += (finding for moves in all_moves for finding in _warn_of_persistent(volume, moves))
    return found


class _Sources:
    """The ConfigMaps and Secrets, and the containers that read each."""

    def __init__(self, stream: Stream, namespace: str) -> None:
        self._readers: dict[Resource, list[Reader]] = {source: [] for source in config_sources(stream)}
        # A hook and a regular object may have the same name.
        self._indexes = [
            Index((source for source in self._readers if bool(source.hooks) is is_hook), namespace)
            for is_hook in (False, True)
        ]

    def read_by(self, pod: PodTemplate) -> list[Resource]:
        return list(dict.fromkeys(source for read in pod.reads() for source in self._find(read, pod)))

    def add_reader(self, pod: PodTemplate, container: Object, reader: Reader) -> None:
        mounted = {get_text(mount, "/name") for _, mount in mounts(container)}
        openers = variable_openers(container)
        for read in (*pod.volume_reads(), *env_reads(container)):
            if read.volume is None or read.volume in mounted:
                opener = openers.get(read.variable or "", Opener.UNKNOWN)
                for source in self._find(read, pod):
                    self._readers[source].append(reader._replace(keys=read.keys, opener=opener))

    def rewrite(self, all_moves: list[Moves]) -> Iterator[Problem | Finding]:
        for source, containers in self._readers.items():
            readers = Readers(containers)
            its_moves = list(dict.fromkeys([*all_moves, *(moves for each in containers for moves in each.moves)]))
            for key, content in source.content().items():
                text = Text(join("/data", key), content.decode(errors="replace"), f"key {key}", key=key)
                yield from edit_text(source, text, readers, its_moves)

    def _find(self, read: Read, pod: PodTemplate) -> Iterator[Resource]:
        return filter(None, (index.find(read.kind, read.name, pod.resource.namespace) for index in self._indexes))


def _rewrite_pod(pod: PodTemplate, nodes: dict[Moves, str], sources: _Sources) -> Iterator[Problem | Finding]:
    """Moves the pod's volumes and the paths in its containers' texts, and adds the containers to `sources`."""
    volumes = Volumes(pod, nodes)
    yield from volumes.found
    for pointer, container in pod.containers():
        reader = Reader(volumes.mounts_of(container, pointer), tuple(nodes), tuple(nodes.values()))
        if volumes.found:
            yield from _warn_of_stranded_mounts(pod, container, reader)
        itself = Readers([reader])
        for text in list(texts_of(container, pointer)):
            yield from edit_text(pod.resource, text, itself, list(nodes))
        sources.add_reader(pod, container, reader)


def _warn_of_persistent(volume: Resource, moves: Moves) -> Iterator[Finding]:
    for pointer in ("/spec/hostPath/path", "/spec/local/path"):
        move = moves.of(path := get_text(volume.data, pointer))
        if move.matters:
            why = "a PersistentVolume's source is immutable, and its data would not follow"
            yield Finding(FindingType.WARNING, volume, f"{path} is not moved to {move.path}: {why}")
        else:
            yield from (Finding(FindingType.WARNING, volume, each) for each in (*move.warnings, *move.volume_warnings))


def _warn_of_stranded_mounts(pod: PodTemplate, container: Object, reader: Reader) -> Iterator[Finding]:
    """Warns of an emptyDir at a registration path that moves, since a CSI registrar may write there."""
    moves = reader.moves[0]
    for text in texts_of(container):
        opened_by_node = (match[0] for match, opener in paths_in(text) if opener is Opener.NODE)
        for path in (path for path in opened_by_node if moves.of(path).matters):
            for mount in reader.mounts.holding(path):
                if mount.host is None:
                    message = (
                        f"container {get_text(container, '/name')}: the mount at {mount.path} is not a host path and "
                        f"stays; if the container writes beside {moves.of(path).path}, move it with a patch"
                    )
                    yield Finding(FindingType.WARNING, pod.resource, message)
