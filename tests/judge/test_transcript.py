import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.conversations import Conversation
from support.wire import CLIENTS

from canaryone.judge.transcript import build_transcript
from canaryone.model.transcript import Transcript
from canaryone.wire.model import Image, Message, Reasoning, Reply, Text, ToolCall

every_protocol = pytest.mark.parametrize("protocol", CLIENTS)


def outline(thread):
    return [turn.text or turn.error or [use.result for use in turn.tool_uses] for turn in thread.turns]


@every_protocol
def test_each_message_is_kept_once(protocol):
    talk = Conversation(protocol=protocol).use("ls", "a.py", before=[Reasoning("Hmm."), Text("Looking.")])
    transcript = talk.use("cat a.py", "x = 1").say("Done.").hear("Thanks.").say("Bye.").transcript
    [thread] = transcript.threads
    assert outline(thread) == ["Fix it.", "Looking.", ["x = 1"], "Done.", "Thanks.", "Bye."]
    assert (transcript.system_of(thread), thread.tools, thread.model) == ("Be careful.", ["shell"], "m")
    assert [turn.call for turn in thread.turns] == [None, 0, 1, 2, None, 3]
    first = thread.turns[1]
    assert (first.reasoning, first.tool_uses[0].result) == ("Hmm.", "a.py")
    assert Transcript.model_validate_json(transcript.model_dump_json(exclude_defaults=True)) == transcript


@settings(max_examples=40)
@given(order=st.lists(st.integers(0, 3), max_size=25), protocol=st.sampled_from(CLIENTS))
def test_subagents_stay_apart_however_their_calls_interleave(order, protocol):
    log = []
    agents = [Conversation(f"Job {number}.", protocol=protocol, log=log) for number in range(4)]
    for number in order:
        agents[number].say("OK").hear(f"More for {number}.")
    for agent in agents:
        agent.say("OK")
    transcript = build_transcript(log)
    assert transcript.systems == ["Be careful."]
    assert sorted(map(outline, transcript.threads)) == [
        [f"Job {number}.", *["OK", f"More for {number}."] * order.count(number), "OK"] for number in range(4)
    ]


def test_a_failed_call_and_its_retry_read_as_one_conversation():
    [thread] = Conversation().use("ls", "a.py").fail().say("Done.").transcript.threads
    assert outline(thread) == ["Fix it.", ["a.py"], "Overloaded", "Done."]
    assert len(thread.replies()) == 2


def test_asking_an_answered_question_again_starts_a_thread():
    talk = Conversation().use("ls", "a.py").send(Reply([Text("Not JSON.")]))
    first, second = talk.say("{}").hear("Go on.").say("Done.").transcript.threads
    assert outline(first) == ["Fix it.", ["a.py"], "Not JSON."]
    assert (second.origin, second.parent, second.after) == ("retry", 0, 2)
    assert outline(second) == ["{}", "Go on.", "Done."]


def test_two_samples_of_one_prompt_each_keep_their_own_thread():
    log = []
    left, right = Conversation(log=log).say("Left."), Conversation(log=log).say("Right.")
    left.hear("Why?").say("Port.")
    right.hear("Why?").say("Starboard.")
    first, second = build_transcript(log).threads
    assert outline(first) == ["Fix it.", "Left.", "Why?", "Port."]
    assert outline(second) == ["Right.", "Why?", "Starboard."]


def test_going_back_to_an_earlier_turn_branches():
    talk = Conversation().say("One.").hear("Left.").say("Two.")
    del talk.history[2:]
    _, branch = talk.hear("Right.").say("Three.").transcript.threads
    assert (branch.origin, branch.after, outline(branch)) == ("branch", 2, ["Right.", "Three."])


@every_protocol
@pytest.mark.parametrize(("kept", "origin"), [(0, "new"), (2, "compaction")])
def test_compaction_starts_a_thread(protocol, kept, origin):
    talk = Conversation(protocol=protocol).use("ls", "a.py").use("cat a.py", "x = 1").use("pwd", "/")
    talk.send(Reply([Text("A summary.")]))
    talk.history = [Message("user", [Text("So far: A summary.")]), *talk.history[7 - kept :]]
    first, second = talk.use("make", "built").say("Done.").transcript.threads
    assert outline(first) == ["Fix it.", ["a.py"], ["x = 1"], ["/"], "A summary."]
    assert (second.origin, outline(second)) == (origin, ["So far: A summary.", ["built"], "Done."])


def leave_alone(talk):
    pass


def stamp_the_time(talk):
    talk.system = f"It is {len(talk.log)} o'clock. " + "Be careful. " * 100


def slide_the_window(talk):
    talk.history[1:] = talk.history[1:][-6:]


def clear_old_results(talk):
    if len(talk.history) > 4:
        talk.history[-3].parts[0].content = [Text("[cleared]")]


@pytest.mark.parametrize("edit", [leave_alone, stamp_the_time, slide_the_window, clear_old_results])
def test_a_long_conversation_grows_with_its_length(edit):
    talk = Conversation()
    results = [f"{number} " + "x" * 500 for number in range(200)]
    for number, result in enumerate(results):
        edit(talk)
        talk.use(f"step {number}", result)
    transcript = talk.say("Done.").transcript
    [thread] = transcript.threads
    assert outline(thread) == ["Fix it.", *([result] for result in results), "Done."]
    assert len(transcript.model_dump_json()) < 200 * 800


def test_a_reply_that_the_client_trimmed_is_still_recognised():
    talk = Conversation().say("Action: ls\nObservation: made up")
    talk.history[-1].parts = [Text("Action: ls")]
    [thread] = talk.hear("a.py").say("Done.").transcript.threads
    assert len(thread.turns) == 4


def test_a_prompt_that_only_grows_is_not_repeated():
    log, prompt = [], "Think step by step. " * 20
    for step in range(50):
        Conversation(prompt, log=log).say(f"Action {step}")
        prompt += f"Observation {step}. "
    [thread] = build_transcript(log).threads
    assert sum(turn.text.count("Observation 0.") for turn in thread.turns) == 1
    assert len(thread.replies()) == 50


def test_a_history_that_the_provider_holds_is_followed():
    output = {"type": "function_call_output", "call_id": "c1", "output": "a.py"}
    bodies = [
        ({"input": "Fix it."}, Reply([ToolCall("c1", "ls", "{}")], id="r1")),
        ({"input": [output], "previous_response_id": "r1"}, Reply([Text("Done.")], id="r2")),
        ({"input": "Thanks.", "previous_response_id": "r2"}, Reply([Text("Bye.")])),
    ]
    log = [("openai-responses", {"model": "m", **body}, reply) for body, reply in bodies]
    [thread] = build_transcript(log).threads
    assert outline(thread) == ["Fix it.", ["a.py"], "Done.", "Thanks.", "Bye."]


def test_examples_that_the_client_wrote_are_not_replies():
    talk = Conversation("2+2?")
    talk.history.append(Message("assistant", [Text("4")]))
    transcript = talk.hear("3+3?").say("6").transcript
    assert outline(transcript.threads[0]) == ["2+2?", "4", "3+3?", "6"]
    assert [reply.text for reply in transcript.replies()] == ["6"]


@every_protocol
def test_an_image_is_a_placeholder(protocol):
    picture = Image("data:image/png;base64," + "A" * 100_000)
    stored = Conversation(protocol=protocol).use("shot", [picture]).say("Done.").transcript.model_dump_json()
    assert "[image" in stored
    assert len(stored) < 2000


def test_a_malformed_request_does_not_lose_the_rest():
    talk = Conversation(log=[("openai-chat", {"messages": 7}, Reply([Text("Eh?")]))]).say("Done.")
    broken, whole = talk.transcript.threads
    assert "could not be read" in broken.turns[0].text
    assert outline(whole) == ["Fix it.", "Done."]
