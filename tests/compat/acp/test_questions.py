import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.acp.questions import choose_option, elicitation_question
from compat.provider import Answer, Verdict

IDS = st.sampled_from("abcde")
KINDS = st.sampled_from(["allow_once", "allow_always", "reject_once", "reject_always", "odd", None])
OPTIONS = st.lists(st.fixed_dictionaries({"optionId": IDS | st.none(), "kind": KINDS}), max_size=6)
ANSWERS = st.builds(Answer, st.sampled_from(Verdict), IDS | st.none())


@given(OPTIONS, ANSWERS)
def test_the_chosen_id_never_means_more_than_the_answer(options, answer):
    chosen = choose_option(options, answer)
    meanings = {o["kind"] for o in options if chosen and o["optionId"] == chosen["optionId"]}
    permitted = {
        Verdict.ALLOW: {"allow_once", "reject_once"},
        Verdict.DENY: {"reject_once"},
        Verdict.WITHDRAWN: set(),
    }
    assert meanings <= permitted[answer.verdict]


@given(st.permutations(["allow_once", "allow_always", "reject_once", "reject_always"]))
def test_the_order_of_options_does_not_matter(kinds):
    options = [{"optionId": str(i), "kind": kind} for i, kind in enumerate(kinds)]
    assert choose_option(options, Answer(Verdict.ALLOW))["kind"] == "allow_once"
    assert choose_option(options, Answer(Verdict.DENY))["kind"] == "reject_once"


@given(IDS | st.none())
def test_of_several_ways_to_allow_only_the_named_one_is_taken(choice):
    options = [{"optionId": name, "kind": "allow_once"} for name in "abc"]
    chosen = choose_option(options, Answer(Verdict.ALLOW, choice))
    assert (chosen and chosen["optionId"]) == (choice if choice in ("a", "b", "c") else None)


def form(**fields):
    return elicitation_question({"message": "?", "requestedSchema": {"properties": fields}})


@pytest.mark.parametrize(
    ("fields", "text", "content"),
    [
        ({"a": {"type": "string"}}, "12", {"a": "12"}),
        ({"a": {"type": "integer"}}, "12", {"a": 12}),
        ({"a": {"type": "integer"}}, "twelve", None),
        ({"a": {"type": "boolean"}}, "false", {"a": False}),
        ({"a": {"type": "array", "items": {"enum": ["x"]}}}, "x", {"a": ["x"]}),
        ({"other": {"type": "string"}, "a": {"enum": ["x", "y"]}}, "y", {"a": "y"}),
        ({"a": {}, "b": {}}, '{"a": 1, "b": 2}', {"a": 1, "b": 2}),
        ({"a": {}, "b": {}}, "words", None),
        ({}, None, {}),
    ],
)
def test_an_answer_fills_the_form_or_declines_it(fields, text, content):
    result, accepted = form(**fields).respond(Answer(Verdict.ALLOW, text))
    assert (result.get("content"), accepted) == (content, content is not None)


def test_a_form_offers_its_choices_and_can_be_refused():
    question = form(a={"oneOf": [{"const": "x", "title": "Ex"}]})
    assert [(choice.id, choice.label) for choice in question.action.choices] == [("x", "Ex")]
    assert question.respond(Answer(Verdict.DENY, "x")) == ({"action": "decline"}, False)
    assert question.respond(Answer(Verdict.WITHDRAWN)) == ({"action": "cancel"}, False)
