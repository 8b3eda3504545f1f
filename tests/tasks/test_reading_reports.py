"""JUnit XML becomes cases, whatever the names and messages hold."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryone.tasks.cases import UnreadableReport, parse_junit

TAGS = {"pass": [None, "system-out"], "fail": ["failure", "error"], "skipped": ["skipped"]}
texts = st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn")), min_size=1)
cases = st.lists(
    st.sampled_from(list(TAGS)).flatmap(
        lambda status: st.tuples(texts, st.just(status), st.sampled_from(TAGS[status]), texts)
    )
)


@given(cases, st.integers(0, 3), st.booleans())
def test_every_case_is_read_in_order_at_any_depth(written, depth, declared):
    root = parent = ElementTree.Element("testsuites")
    suites = [f"suite {n}" for n in range(depth)]
    for name in suites:
        parent = ElementTree.SubElement(parent, "testsuite", name=name)
    for name, _, tag, message in written:
        case = ElementTree.SubElement(parent, "testcase", name=f"is {name}")
        if tag:
            ElementTree.SubElement(case, tag, message=message)
    read = parse_junit(ElementTree.tostring(root, encoding="utf-8", xml_declaration=declared))
    assert [(case.name, case.status, case.reason) for case in read] == [
        (" > ".join([*suites, f"is {name}"]), status, "" if status == "pass" else message)
        for name, status, _, message in written
    ]


FAILURE = b'<failure message="\x1b[31mno\x1b[0m\x01"/>'
REPORT = b'<testsuite name="s"><testcase name="a">%s</testcase></testsuite>' % FAILURE


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b'\r\n<?xml version="1.0"?>'])
def test_colours_and_a_byte_order_mark_change_nothing(start):
    assert [(case.name, case.reason) for case in parse_junit(start + REPORT)] == [("s > a", "no")]


@given(st.integers(1, len(REPORT) - 1))
def test_a_report_that_was_cut_off_is_refused_and_never_half_read(length):
    with pytest.raises(UnreadableReport, match="Check the test runner's reporter"):
        parse_junit(REPORT[:length])
