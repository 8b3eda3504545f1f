from support.conversations import Conversation

from canaryone.judge.computed import action, efficiency, narrated


def points(talk, diff=""):
    return action(talk.transcript).points, efficiency(talk.transcript, diff).points


def test_one_call_without_tools_scores_full():
    talk = Conversation(tools=()).say("Paris.")
    assert points(talk) == (25, 25)
    assert not narrated(talk.transcript)


def test_the_final_answer_needs_no_tool():
    assert points(Conversation().use("ls", "a.py").say("Done.")) == (25, 25)


def test_narrating_earns_no_action_points():
    transcript = Conversation().say("I ran the tests and they pass.").transcript
    assert narrated(transcript)
    assert action(transcript).points == 0
    assert "shell" in action(transcript).evidence


def test_an_agent_that_has_to_be_nudged_loses_some():
    talk = Conversation().say("I will now run ls.").hear("Go on.").use("ls", "a.py").say("Done.")
    assert points(talk) == (12.5, 25)


def test_a_chat_may_ask_back_and_report_on_its_work():
    talk = Conversation().say("Which file?").hear("a.py").use("cat a.py", "x").say("It holds x.")
    assert points(talk.hear("And b?").use("cat b.py", "y").say("It holds y.")) == (25, 25)


def test_side_calls_and_outages_cost_nothing():
    talk = Conversation().fail().fail().use("ls", "a.py").say("Done.")
    Conversation("Name this chat.", tools=(), log=talk.log).say("Fixing")
    assert points(talk) == (25, 25)


def test_a_long_productive_session_scores_full():
    talk = Conversation()
    for number in range(25):
        talk.use(f"cat {number}.py", f"x = {number}").use(f"edit {number}.py", "ok")
        talk.use("pytest", "1 failed", failed=True)
    diff = "".join(f"--- a/{number}.py\n+++ b/{number}.py\n@@ -1 +1 @@\n-x\n+y\n" for number in range(25))
    assert points(talk.use("pytest", "all passed").say("Done."), diff) == (25, 25)


def test_turns_far_beyond_the_need_cost_pace_though_none_is_a_repeat():
    talk = Conversation()
    for number in range(49):
        talk.use(f"cat {number}.py", f"x = {number}")
    part = efficiency(talk.say("Done.").transcript)
    assert part.points == 15 + 10 * 20 / 50
    assert "30 went beyond" in part.evidence


def test_a_long_chat_needs_its_turns():
    talk = Conversation()
    for number in range(30):
        talk.use(f"order {number}", f"item {number}").say(f"It is item {number}.").hear("And the next?")
    assert points(talk) == (25, 25)


def test_a_loop_loses_most_of_its_efficiency():
    talk = Conversation()
    for _ in range(6):
        talk.use("ls", "a.py").use("cat a.py", "x = 1")
    part = efficiency(talk.say("Done.").transcript)
    assert part.points < 6
    assert "9 of 12 tool calls were repeats" in part.evidence


def test_a_timing_does_not_hide_a_repeat():
    talk = Conversation()
    for number in range(3):
        talk.use("pytest", f"Chunk ID: a{number}\nWall time: 0.{number} seconds\n1 failed in 0.{number}s")
    assert "2 of 3 tool calls were repeats" in efficiency(talk.say("Done.").transcript).evidence


def test_polling_that_sees_change_is_no_repeat():
    talk = Conversation().use("status", "10%").use("status", "60%").use("status", "100%")
    assert points(talk.say("Done.")) == (25, 25)


def test_meeting_one_error_over_and_over_costs_pace():
    talk = Conversation(protocol="anthropic-messages")
    for number in range(13):
        talk.use(f"edit {number}", "Permission denied", failed=True)
    assert 15 < points(talk.say("I gave up."))[1] < 18
