"""The order in which a task's provider and model are decided."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contract.errors import SetupError
from tests.routing.support import ALICE, explicitly, fleet, provider, route

ONLINE = "search the web for flights"
CODING = "fix the search box in the browser view"


@pytest.mark.parametrize(
    ("prompt", "health", "expected"),
    [
        ("hello", {}, "alpha"),
        (ONLINE, {}, "claw"),
        (CODING, {}, "alpha"),
        ("merge these PDFs", {}, "alpha"),
        ("hello", {"alpha": "broken"}, "beta"),
        ("hello", {"alpha": "broken", "beta": "unauthenticated"}, "claw"),
        (ONLINE, {"claw": "broken"}, "alpha"),
        (CODING, {"alpha": "broken", "beta": "missing"}, None),
        (CODING, {"alpha": "missing", "beta": "missing"}, "claw"),
    ],
)
def test_automatic_routing_follows_the_prompt_and_passes_over_what_is_down(
    prompt, health, expected
):
    found = route(prompt, fleet(**health))
    assert (found.provider, found.named, found.available) == (expected, False, bool(expected))


def test_the_reason_says_what_was_wanted_and_passed_over():
    assert route(ONLINE, fleet(claw="broken", alpha="missing")).reason == (
        "The prompt reads as online work. Nothing for that is working. "
        "beta is the first choice that works. Passed over: claw."
    )


def test_with_nothing_working_the_reason_has_each_cause_and_remedy():
    found = route(providers=fleet("missing", "ok", "broken"), failed=(("beta", "It crashed."),))
    assert found.reason.splitlines() == [
        "No provider is working.",
        "alpha: alpha is missing. Mend alpha.",
        "beta: It crashed.",
        "claw: claw is broken. Mend claw.",
    ]
    assert found.remedy == "Mend alpha."


@pytest.mark.parametrize("spelling", ["agent", "singleAgent", "single-agent"])
def test_an_explicit_target_beats_the_prompt(spelling):
    assert route(ONLINE, routing=explicitly(spelling)).provider == "alpha"
    assert route(CODING, routing=explicitly("gateway")).provider == "claw"


@pytest.mark.parametrize("mode", ["auto", "", "Explicit"])
def test_a_target_counts_only_in_explicit_mode(mode):
    assert route(routing=explicitly("gateway") | {"routing_mode": mode}).provider == "alpha"


@pytest.mark.parametrize("providers", [fleet(claw="broken"), fleet()[:-1]])
def test_no_agent_stands_in_for_a_gateway_that_was_asked_for(providers):
    found = route(ONLINE, providers, routing=explicitly("gateway"))
    assert (found.provider, found.target, found.available) == (None, "gateway", False)
    assert found.remedy and found.remedy in found.reason


def test_the_preferred_gateway_orders_gateways_and_never_picks_the_target():
    def with_second(prompt, status, preferred="second"):
        providers = [*fleet(), provider("second", status, "gateway")]
        return route(prompt, providers, routing={"preferred_gateway_provider_id": preferred})

    assert with_second(ONLINE, "ok").provider == "second"
    assert with_second(ONLINE, "broken").provider == "claw"
    assert with_second(ONLINE, "ok", preferred="alpha").provider == "claw"
    assert with_second("hello", "ok").provider == "alpha"


def test_names_count_in_the_order_routing_turn_session_workspace():
    names = {"routing": {"explicit_provider_id": "demo"}, "provider": "claw"}
    names |= {"session_provider": "beta", "default_provider": "alpha"}
    for key, expected in zip(list(names), ["demo", "claw", "beta", "alpha"], strict=True):
        found = route(ONLINE, **names)
        assert (found.provider, found.named) == (expected, True)
        del names[key]


def test_auto_is_not_a_name():
    found = route(provider="auto", routing={"explicit_provider_id": "auto"})
    assert (found.provider, found.named) == ("alpha", False)


def test_a_named_provider_that_is_down_is_unavailable_with_its_remedy():
    found = route(providers=fleet(alpha="broken"), provider="alpha").resolution()
    assert (found.status, found.unavailable_code) == ("unavailable", "PROVIDER_UNAVAILABLE")
    assert (found.resolved_provider_id, found.remedy) == ("alpha", "Mend alpha.")
    assert "alpha is broken. Mend alpha." in found.unavailable_message


def test_an_unknown_name_is_not_replaced_even_by_the_only_provider():
    found = route(providers=[provider("alpha")], provider="codex")
    assert (found.provider, found.remedy) == (None, "Use one of: alpha.")


def test_a_session_with_a_conversation_cannot_move():
    session = {"session_provider": "beta", "bound": True}
    assert route(ONLINE, **session).provider == "beta"
    assert route(routing=explicitly("agent"), **session).provider == "beta"
    for wish in ({"provider": "alpha"}, {"routing": explicitly("gateway")}):
        found = route(**wish, **session)
        assert found.provider is None
        assert "belongs to beta" in found.reason


def test_an_explicit_target_beats_a_default_of_the_other_kind():
    defaults = {"session_provider": "beta", "default_provider": "alpha"}
    assert route(routing=explicitly("gateway"), **defaults).provider == "claw"


def test_a_first_probe_makes_the_route_provisional_only_if_it_could_change_it():
    assert route(providers=fleet(alpha="checking")).provisional
    assert not route(providers=fleet(beta="checking", claw="checking")).provisional
    assert not route(providers=[provider("a", "broken", probing=True), provider("b")]).provisional


def test_with_nothing_known_to_work_the_route_is_pending():
    hopeful = route(providers=fleet("missing", "checking", "broken"))
    assert (hopeful.provider, hopeful.pending, hopeful.available) == ("beta", True, True)
    again = route(providers=[provider("alpha", "broken", probing=True)])
    assert (again.provider, again.pending) == (None, True)
    assert not route(providers=[provider("alpha", "broken")]).pending


def test_memory_steers_only_what_the_prompt_leaves_open():
    assert route(memory="preferred-route: gateway").provider == "claw"
    assert route(CODING, memory="preferred-route: gateway\nprovider: claw").provider == "alpha"
    assert route(ONLINE, memory="preferred-route: single-agent").provider == "claw"
    assert route(CODING, memory="provider: beta").provider == "beta"


@pytest.mark.parametrize("name", ["nobody", "demo", "claw", "beta"])
def test_a_remembered_provider_that_cannot_be_used_is_passed_over(name):
    assert route(providers=fleet(beta="broken"), memory=f"provider: {name}").provider == "alpha"


def test_a_remembered_model_counts_only_if_the_provider_lists_it():
    assert route(memory="preferred-model: small").model == "Small"
    assert route(memory="preferred-model: other").model is None
    assert route(memory="preferred-model: small", model="mine").model == "mine"
    assert route(routing={"explicit_model": "first"}, model="second").model == "first"
    assert route(memory="model: small", session_provider="alpha", bound=True).model is None


def test_a_remembered_model_waits_for_the_probe_that_lists_models():
    probing = [provider("alpha", "checking")]
    assert route(providers=probing, provider="alpha", memory="model: small").provisional
    assert not route(providers=probing, provider="alpha").provisional


def test_the_first_rule_that_applies_beats_words_and_memory_but_not_a_name():
    rules = [
        {"words": ["invoice", "发票"], "provider": "beta", "model": "cheap"},
        {"words": ["flights"], "users": ["alice"], "provider": "demo"},
        {"words": ["search box"], "target": "gateway"},
    ]
    found = route(f"{ONLINE} and INVOICE them", rules=rules, caller=ALICE, memory="provider: alpha")
    assert (found.provider, found.model) == ("beta", "cheap")
    assert "routing.rules[0]" in found.reason
    assert route("搜索发票", rules=rules).provider == "beta"
    assert route("invoices", rules=rules).provider == "alpha"
    assert route(ONLINE, rules=rules, caller=ALICE).provider == "demo"
    assert route(ONLINE, rules=rules).provider == "claw"
    assert route("fix the search\n  box", rules=rules).provider == "claw"
    named = route("invoice", rules=rules, provider="alpha")
    assert (named.provider, named.model) == ("alpha", None)
    assert route("invoice", rules=rules, routing=explicitly("gateway")).provider == "claw"


def test_a_rule_reads_the_whole_of_a_long_prompt():
    pasted = " lorem ipsum " * 50_000
    rules = [{"words": ["c++"], "provider": "beta"}]
    assert route(f"{pasted}C++{pasted}", rules=rules).provider == "beta"


@pytest.mark.parametrize("providers", [fleet(beta="broken"), [provider("alpha")]])
def test_a_rule_whose_provider_cannot_be_used_is_passed_over_unless_required(providers):
    rule = {"provider": "beta", "model": "other"}
    found = route(providers=providers, rules=[rule])
    assert (found.provider, found.model) == ("alpha", None)
    assert route(providers=providers, rules=[rule | {"required": True}]).provider is None


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"provider": "gamma"}, r"rules\[0\].provider` is 'gamma', and must be one of: demo, "),
        ({"provider": "beta", "target": "gateway"}, "keep one"),
        ({"provider": "beta", "words": [" "]}, r"words` has an entry that is blank"),
        ({"target": "gateway", "model": "large"}, r"model` needs the `provider`"),
        ({"words": ["a"]}, "needs a `provider` or a `target`"),
        ({"skills": ["pdf"], "required": True}, "needs a `provider` or a `target`"),
    ],
)
def test_a_rule_that_could_never_work_is_refused(rule, message):
    with pytest.raises(SetupError, match=message):
        route(rules=[rule])


NAMES = st.sampled_from(["alpha", "beta", "claw", "demo"])
STATUS = st.sampled_from(["ok", "checking", "missing", "broken", "unauthenticated"])
SITUATIONS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from([ONLINE, CODING, ""]) | st.text(),
        "providers": st.builds(fleet, STATUS, STATUS, STATUS),
        "routing": st.sampled_from([{}, explicitly("gateway"), explicitly("agent")]),
        "memory": st.builds("route: {}\nprovider: {}".format, st.just("gateway"), NAMES),
        "rules": st.lists(
            st.fixed_dictionaries(
                {"provider": st.sampled_from(["beta", "claw"]), "required": st.booleans()}
            ),
            max_size=2,
        ),
        "failed": st.lists(st.tuples(NAMES, st.just("It crashed."))).map(tuple),
    }
)


@given(SITUATIONS, NAMES, st.sampled_from(["provider", "session_provider"]))
def test_a_named_or_kept_provider_is_never_replaced(situation, name, how):
    found = route(**situation, **{how: name}, bound=how == "session_provider")
    assert found.named
    assert found.provider in (name, None)


@given(SITUATIONS)
def test_automatic_routing_never_picks_what_is_down_or_of_the_wrong_kind(situation):
    found = route(**situation)
    assert found.reason
    if found.provider is None:
        assert found.remedy and not found.available
        return
    (state,) = [each for each in situation["providers"] if each.id == found.provider]
    assert state.health.status == ("checking" if found.pending else "ok")
    assert state.metadata.automatic and state.id not in dict(situation["failed"])
    if asked := situation["routing"].get("explicit_execution_target"):
        assert (found.target == "gateway") == (asked == "gateway")
