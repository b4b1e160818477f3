"""Whether a stream can have a path that a rule moves. It parses nothing."""

from postrender.config.load import Config
from postrender.filters.hostpaths.moves import Moves
from postrender.manifest.stream import Stream


def may_have_paths(stream: Stream, config: Config, all_moves: list[Moves]) -> bool:
    kinds = {"ConfigMap", "Secret", "PersistentVolume", *(rule.scope.kind for rule in config.workloads)}
    words = {"hostPath", *(word for moves in all_moves for word in moves.words)}
    return any(document.may_hold(kinds) and document.may_mention(words) for document in stream.documents)
