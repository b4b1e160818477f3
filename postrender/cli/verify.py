"""`postrender verify`: waits until the release's latest revision is running."""

from postrender.cli.invocation import Invocation
from postrender.cli.options import Output
from postrender.errors import Error
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.verify_report import Progress, verification_json, verification_text
from postrender.recreate.unfinished import UNFINISHED, is_of_earlier_installation, journal_ref, read_journal
from postrender.verify.drift import Drift, DriftType
from postrender.verify.wait import Verifier


def verify(invocation: Invocation) -> int:
    arguments, access = invocation.arguments, invocation.access
    if arguments.output is Output.MARKDOWN:
        raise Error("--output markdown is only for plan; verify takes text or json")
    release, cluster, connection = access.release, access.cluster, access.helm.connection
    verifier = Verifier(release, cluster, invocation.config, arguments.settings())
    owner = release.baseline().owner
    journal = read_journal(cluster, owner)
    is_unfinished = journal and not is_of_earlier_installation(journal, release.installed())
    found = [Drift(journal_ref(owner), DriftType.UNFINISHED_RECREATE, UNFINISHED)] if is_unfinished else []
    result = verifier.verify(arguments.timeout, Progress(arguments.quiet, arguments.verbose).show, found)
    if arguments.output is Output.JSON:
        write_out([verification_json(result, release.name, connection)])
    elif not (result.met and arguments.quiet):
        write_out([verification_text(result, release, connection, Style.of_terminal(1), arguments.verbose)])
    return int(not result.met)
