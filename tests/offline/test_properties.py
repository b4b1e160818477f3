"""What holds for any manifest, in any mix of YAML styles."""

import copy
import json

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import checksums
from support.objects import configmap, reading, workload
from support.styles import VALUES, WORDS, operations, styled

from postrender.config.load import Config
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.revisions import Baseline, Revisions
from postrender.manifest import rewrite
from postrender.manifest.parse import parse
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.review import review


def exactly(value):
    return json.dumps(value, sort_keys=True)


def post_render(text):
    stream = Stream(text)
    result, _ = review(stream, Context(Config({}, []), Options(), Baseline(""), Revisions(Baseline(""), stream)))
    return "".join(result.stream.render())


@given(st.data(), VALUES)
def test_the_output_parses_to_exactly_the_patched_input_and_other_documents_keep_their_bytes(data, spec):
    value = {"kind": "X", "spec": spec, "again": copy.deepcopy(spec)}
    texts = [data.draw(styled(each)) for each in ({"kind": "Y", "spec": spec}, value, {"kind": "Z"})]
    stream = Stream("".join(texts))
    (resource,) = stream.select({"X"})
    assert exactly(resource.data) == exactly(value)
    for _ in range(data.draw(st.integers(1, 3))):
        operation = data.draw(operations(value))
        value = jsonpatch.apply_patch(value, [copy.deepcopy(operation)])
        resource.apply(operation)
    before, edited, after = stream.render()
    assert exactly(parse(edited).value) == exactly(value)
    assert (before, after) == (texts[0], texts[2])


DATA = st.dictionaries(WORDS, WORDS, min_size=1, max_size=4)


@given(st.data(), DATA, st.sampled_from([None, {}, {"a": "b"}]))
def test_checksums_are_spliced_in_and_a_second_pass_changes_nothing(data, content, annotations):
    web = workload(pod=reading())
    web["spec"]["template"]["metadata"]["annotations"] = annotations
    text = data.draw(styled(configmap(data=content))) + data.draw(styled(web))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewrite, "rewrite", lambda *_: pytest.fail("the document was rewritten"))
        once = post_render(text)
    assert once != text
    assert post_render(once) == once


@pytest.mark.slow
@given(st.data(), DATA, DATA)
def test_the_digest_ignores_style_and_order_and_changes_with_any_value(data, content, other):
    def digest(values):
        shuffled = dict(data.draw(st.permutations(list(values.items()))))
        text = data.draw(styled(configmap(data=shuffled))) + data.draw(styled(workload(pod=reading())))
        return checksums(Stream(post_render(text)).select({"Deployment"})[0].data)

    key = data.draw(st.sampled_from(list(content)))
    assert digest(content) == digest(content) != digest(content | {key: content[key] + "\n"})
    assert (digest(content) == digest(other)) is (content == other)


FRAGMENTS = ["---", "--- ", "...", "\n", "\n", "\r\n", "\r", " ", "  ", "\t", "- ", "? ", ": ", "a", "b: ", "|", ">-"]
FRAGMENTS += [
    "&x ",
    "*x",
    "<<: ",
    "[",
    "]",
    "{",
    "}",
    ",",
    '"',
    "'",
    "#",
    "!!str ",
    "\ufeff",
    "\x85",
    "é",
    "\nkind: X\n",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join), VALUES)
def test_any_text_is_refused_or_else_split_without_loss_and_edited_exactly(text, new):
    stream = Stream("kind: X\nb: " + text)
    assert "".join(stream.render()) == "kind: X\nb: " + text
    try:
        resources = stream.select({"X"})
        stream.check()
    except Error as error:
        assert ", line " in str(error)
        return
    for resource in resources:
        resource.apply({"op": "add", "path": "/b", "value": new})
        resource.apply({"op": "add", "path": "/c", "value": "added"})
    again = Stream("".join(stream.render())).select({"X"})
    assert [exactly(each.data) for each in again] == [exactly(each.data) for each in resources]
