"""Checks read the answer: not the reasoning before it, and not an encoding's accidents."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryone.tasks.answer import as_read, without_reasoning

WRAPPINGS = [
    "<think>{}</think>\n\n",
    "\n<Thinking>\n{}\n</Thinking>",
    "<think>{0}</think><think>{0}</think>",
    "{}\n</think>\n\n",
    "So{}.</think>",
    "<seed:think>{}</seed:think>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|channel>thought\n{}<channel|>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]
prose = st.text(st.characters(exclude_characters="<[◁\ufeff"))


@given(st.sampled_from(WRAPPINGS), prose, prose)
def test_only_the_answer_is_left(wrapping, reasoning, answer):
    assert without_reasoning(wrapping.format(reasoning) + answer) == answer.lstrip()


@given(prose)
def test_a_reply_without_reasoning_is_left_alone(reply):
    assert without_reasoning(reply) == reply


def test_reasoning_that_was_cut_off_holds_no_answer():
    assert without_reasoning("<think>Paris, or maybe") == ""


def test_reasoning_after_a_programs_own_lines_is_left_out_unless_it_is_shown_as_code():
    assert without_reasoning("Loading\n<think>Paris?</think>\nLyon") == "Loading\nLyon"
    code = "Like this:\n```\n<think>Paris?</think>\n```"
    assert without_reasoning(code) == code


def test_a_tag_that_the_answer_or_the_check_speaks_of_stays():
    reply = "Wrap it in <think> and </think>"
    assert without_reasoning(reply) == reply
    assert as_read("<think>a</think>b", "<think>")[0] == "<think>a</think>b"


@given(st.text(st.characters(categories=("L", "M"))), st.sampled_from(["NFC", "NFD"]))
def test_accents_compare_equal_in_either_form(text, form):
    answer, wanted = as_read(unicodedata.normalize(form, text), text)
    assert answer == wanted


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        ("45\u202fdays", "45 days"),
        ("can’t", "can't"),
        ("e\u2011mail", "e-mail"),
        ("\ufeffa\r\nb\u200b", "a\nb"),
        ("\x1b[32mok\x1b[0m", "ok"),
    ],
)
def test_what_reads_the_same_is_the_same(reply, wanted):
    assert as_read(reply, wanted) == (wanted, wanted)
    assert len(set(as_read(reply, reply))) == 1


@pytest.mark.parametrize(("reply", "wanted"), [("can't", "can’t"), ("10 km", "10\u00a0km")])
def test_a_check_that_was_pasted_from_a_document_reads_the_same_too(reply, wanted):
    assert as_read(reply, wanted) == (reply, reply)


@pytest.mark.parametrize("odd", ["’", "\u200b", "\u00a0", "\r\n"])
def test_a_check_for_one_odd_character_sees_it(odd):
    assert as_read(f"a{odd}b", odd) == (f"a{odd}b", odd)


@pytest.mark.parametrize(("reply", "wanted"), [("x²", "x2"), ("café", "cafe"), ("5–7", "5-7")])
def test_what_reads_differently_stays_different(reply, wanted):
    assert as_read(reply, wanted) == (reply, wanted)
