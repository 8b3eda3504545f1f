"""What a request's blocks say about its worst case."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryone.wire.estimate import request_traits

PICTURE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
HOURLY = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def turn(*blocks):
    return [{"role": "user", "content": list(blocks)}]


@pytest.mark.parametrize(
    "body",
    [
        {"messages": turn({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}})},
        {"messages": turn({"type": "file", "file": {"file_data": "AA"}})},
        {"messages": turn(PICTURE)},
        {"messages": turn({"type": "tool_result", "content": [PICTURE]})},
        {"input": turn({"type": "input_file", "file_url": "https://example.com/a.pdf"})},
        {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": "a"}]}]},
        {"input": "Go on", "previous_response_id": "resp_1"},
    ],
)
def test_size_misleads_about_media_and_stored_history(body):
    assert request_traits(body) == (True, False)


@pytest.mark.parametrize(
    "body",
    [HOURLY, {"system": [HOURLY]}, {"tools": [HOURLY]}, {"messages": turn({"content": [HOURLY]})}],
)
def test_an_hours_caching_is_found_wherever_it_may_be_asked_for(body):
    assert request_traits(body) == (False, True)


def test_text_and_schemas_are_not_taken_for_blocks():
    text = {"type": "text", "text": 'import base64; {"image_url": "1h"}', "cache_control": {"ttl": "5m"}}
    tool = {"name": "read", "input_schema": {"properties": {"file": {}}}}
    assert request_traits({"messages": turn(text), "tools": [tool]}) == (False, False)


NAMES = st.sampled_from(["messages", "content", "output", "cache_control", "ttl"])
VALUES = st.recursive(
    st.sampled_from([None, 1, "5m"]),
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=50)
@given(st.dictionaries(NAMES, VALUES))
def test_a_malformed_body_is_left_for_the_provider_to_refuse(body):
    assert request_traits(body) == (False, False)
