"""Writing a document again, when its edit cannot be spliced in."""

import copy
import json

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import ok, postrender
from support.styles import VALUES, operations, styled

from postrender.manifest.parse import parse
from postrender.manifest.rewrite import rewrite
from postrender.manifest.scalars import Pinned


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("---\n# Source: a.yaml\nz: 1 # one\n# about a\na:\t2\n", "---\n# Source: a.yaml\nz: 1\na: 2\n"),
        ("--- {a: [b, {}]}\n", "---\na:\n- b\n- {}\n"),
        ("# Source: a.yaml\r\na: 1\r\n", "# Source: a.yaml\r\na: 1\r\n"),
        ("mode: 0644\nbig: 1_000\non: Off\nnone:\n", 'mode: 420\nbig: 1000\n"true": false\nnone: null\n'),
        ("a: 'y'\nb: !!str 1e3\nc: 12:30\n'<<': é\n", 'a: "y"\nb: "1e3"\nc: "12:30"\n"<<": "é"\n'),
        ("twice: 1\ntwice: 2\n", "twice: 2\n"),
        ("a: &x {k: 1}\nb:\n  k: 0\n  <<: *x\nc: *x\n", "a:\n  k: 1\nb:\n  k: 1\nc:\n  k: 1\n"),
        ("a: |\n  one\n\n  two\nb:\n- >-\n  one\n  two\n", "a: |\n  one\n\n  two\nb:\n- >-\n  one two\n"),
        ("a: |+\n  one\n\n", "a: |+\n  one\n\n"),
    ],
)
def test_the_header_the_order_and_block_scalars_are_kept(before, after):
    assert rewrite(before, parse(before).value) == after


def test_a_pinned_text_is_quoted():
    assert rewrite("a: >\n  one\n", {"a": Pinned.of("one\n", as_given="one\n")}) == 'a: "one\\n"\n'


def test_the_command_keeps_the_source_line_and_the_other_documents():
    other = "---\nkind: Y # note\n"
    text = other + "---\n# Source: a.yaml\nkind: X # note\nlast: |\n  no newline"
    config = {"patches": [{"target": {"kind": "X"}, "patch": [{"op": "add", "path": "/added", "value": 1}]}]}
    expected = other + "---\n# Source: a.yaml\nkind: X\nlast: |-\n  no newline\nadded: 1\n"
    assert ok(postrender(text, config=config)).stdout == expected


@given(st.data(), VALUES)
def test_any_edit_of_any_style_comes_out_meaning_the_edited_value(data, spec):
    value = {"kind": "X", "spec": spec, "again": copy.deepcopy(spec)}
    text = data.draw(styled(value))
    for _ in range(data.draw(st.integers(1, 3))):
        value = jsonpatch.apply_patch(value, [copy.deepcopy(data.draw(operations(value)))])
    assert json.dumps(parse(rewrite(text, value)).value, sort_keys=True) == json.dumps(value, sort_keys=True)
