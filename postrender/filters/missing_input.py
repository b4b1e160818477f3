"""Warns where Helm 3 silently keeps manifests from a post-renderer. Helm 4 does none of this."""

from postrender.findings import Finding, FindingType
from postrender.helm.command_line import CommandLine, Flag
from postrender.manifest.stream import Stream

# What `--hide-secret` puts in a Secret's place.
_HIDDEN_SECRET = "\n# HIDDEN: The Secret output has been suppressed"


def warn_of_missing_input(stream: Stream, helm_line: CommandLine | None) -> list[Finding]:
    line = helm_line or CommandLine([])
    messages = []
    if line.value(Flag.OUTPUT_DIR) and not stream.has_objects():
        messages.append(
            "with --output-dir, Helm 3 writes the files without post-rendering them; redirect its output instead"
        )
    if any(_HIDDEN_SECRET in document.text for document in stream.documents):
        messages.append(
            "--hide-secret took the Secrets out of the input, so the checksums and findings are not those of a real"
            " upgrade; use `postrender plan` without it, which shows no Secret values"
        )
    if len(programs := [program for program in line.values(Flag.POST_RENDERER) if program]) > 1:
        messages += [
            f"Helm 3 runs only the last --post-renderer, so {dropped} does not run; pass it to postrender with --before"
            for dropped in programs[:-1]
            if dropped != programs[-1]
        ]
    return [Finding(FindingType.WARNING, None, message) for message in messages]
