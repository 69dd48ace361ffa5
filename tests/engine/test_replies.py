import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from finsoc_engine.description import Field, Phase
from finsoc_engine.llm.parsing import ReplyParseError, parse_reply

CHANCE = Phase(name="decide", role="r", fields=(Field(name="probability", meaning="", high=100),))
ACT = Phase(name="act", role="r", actions=("sell", "hold", "buy"))
ORDER = ACT.model_copy(
    update={
        "fields": (Field(name="quantity", meaning="", high=50), Field(name="conviction", meaning="", kind="number"))
    }
)
VOTE = Phase(name="vote", role="r", fields=(Field(name="disclose", meaning="", kind="flag"),))


@pytest.mark.parametrize(
    "raw",
    [
        '{"probability": 35, "reasoning": "fine"}',
        '```json\n{"probability": 35}\n```',
        'Sure, here it is: {"probability": 35}. Anything else?',
        '{"Probability": "35%"}',
        '{"PROBABILITY": "35 percent"}',
        '{"probability": 35.0}',
        "35%",
        "**Probability:** 35%",
        "{'probability': 35, 'reasoning': 'quotes',}",
        '{"probability": 35, "reasoning": "two\nlines"}',
        '{"answer": {"probability": 35}}',
        '<think>{"probability": 90}, or less?</think>{"probability": 35}',
        '<THINKING>{"probability": 90}</THINKING>\n{"probability": 35}',
        'a draft: {"probability": 90}</think>{"probability": 35}',
        '{"probability": 35}<reasoning>not {"probability": 90}</reasoning>',
        '<|channel|>analysis<|message|>{"probability": 90}<|end|><|channel|>final<|message|>{"probability": 35}',
        '{"probability": 35, "reasoning": "I <think> so: {\\"probability\\": 90}"}',
        '{"probability": 35}\n{"probability": 35}',
        'With {cash} low, probability: 35. {"probability": 35}',
    ],
)
def test_what_models_really_send_is_read(raw):
    assert parse_reply(raw, "stop", CHANCE).values == {"probability": 35}


@pytest.mark.parametrize(
    ("raw", "stop", "kind"),
    [
        ("", "stop", "empty"),
        ('<think>{"probability": 5}</think>', "stop", "empty"),
        ('◁think▷{"probability": 5}◁/think▷ I cannot say.', "stop", "unreadable"),
        ('<seed:think>{"probability": 5}</seed:think>', "stop", "empty"),
        ('<|begin_of_thought|>{"probability": 5} or', "stop", "truncated"),
        ("Let me get back to you.", "stop", "unreadable"),
        ("Between 20 and 40, say.", "stop", "unreadable"),
        ('{"reasoning": "about 35"}', "stop", "unreadable"),
        ('{"thinking": {"probability": 35}}', "stop", "unreadable"),
        ('{"probability": 35}', "length", "truncated"),
        ('{"probability": 35}', "max_tokens", "truncated"),
        ('{"probability": 3', "stop", "truncated"),
        ('<think>{"probability": 35} if', "stop", "truncated"),
        ('{"draft": {"probability": 35}, "probability": 9', "stop", "unreadable"),
        ('{"probability": 35}', "refusal", "refused"),
        ('{"probability": 135}', "stop", "out of range"),
        ('{"probability": -1}', "stop", "out of range"),
        ('{"probability": NaN}', "stop", "out of range"),
        pytest.param('{"probability": 0x' + "f" * 9000 + "}", "stop", "unreadable", id="huge hexadecimal"),
        pytest.param('{"a"</think>' * 101 + '{"probability": 35}', "stop", "unreadable", id="broken drafts"),
        ('{"probability": true}', "stop", "out of range"),
        ('{"probability": null}', "stop", "out of range"),
        ('{"probability": "20-40"}', "stop", "out of range"),
        ('{"probability": 0.35}', "stop", "ambiguous"),
        ('{"probability": 1.0}', "stop", "ambiguous"),
        ('{"probability": 35, "Probability": 90}', "stop", "contradictory"),
        ('{"probability": 35} No, wait: {"probability": 90}', "stop", "contradictory"),
        ('{"probability": 35} Final probability: 90%.', "stop", "contradictory"),
        pytest.param('{"a":' * 50_000 + "}", "stop", "unreadable", id="deep"),
        pytest.param('{"probability": ' + "9" * 5000 + "}", "stop", "unreadable", id="long number"),
    ],
)
def test_nothing_is_guessed(raw, stop, kind):
    with pytest.raises(ReplyParseError, match=f"^{kind}"):
        parse_reply(raw, stop, CHANCE)


@pytest.mark.parametrize(
    "raw", ['{"action":"buy"}', '{"Action":"BUY"}', "Buy.", '<think>sell?</think>{"action":"buy"}']
)
def test_an_action_is_read_in_any_case(raw):
    assert parse_reply(raw, None, ACT).values == {"action": 2}


@pytest.mark.parametrize("raw", ["Do not buy here.", "HOLD/BUY ON DIP", "<think>I could buy if", '{"action":null}'])
def test_an_action_must_be_stated_plainly(raw):
    with pytest.raises(ReplyParseError):
        parse_reply(raw, None, ACT)


def test_an_order_must_agree_with_itself():
    order = parse_reply('{"action": "sell", "quantity": "7", "conviction": "80%"}', None, ORDER)
    assert order.values == {"action": 0, "quantity": 7, "conviction": 0.8}
    with pytest.raises(ReplyParseError, match="contradictory"):
        parse_reply('{"action": "hold", "quantity": 7, "conviction": 0.5}', None, ORDER)


def test_a_contradiction_names_the_way_out_in_the_phases_own_words():
    billing = ORDER.model_copy(update={"actions": ("lower", "keep", "raise")})
    with pytest.raises(ReplyParseError, match="raise takes 1 or more, or answer keep"):
        parse_reply('{"action": "raise", "quantity": 0, "conviction": 0.5}', None, billing)


def test_the_word_false_is_false():
    assert parse_reply('{"disclose": "False"}', None, VOTE).values == {"disclose": 0}
    with pytest.raises(ReplyParseError):
        parse_reply('{"disclose": "fal"}', None, VOTE)


@given(st.integers(0, 100), st.text(max_size=12), st.sampled_from(["{}", "```json\n{}\n```", "<think>hm</think>{}"]))
def test_any_reasoning_survives_and_no_cut_off_reply_is_read(chance, words, wrapper):
    whole = json.dumps({"probability": chance, "reasoning": words + "</think> <think>"})
    answer = parse_reply(wrapper.format(whole), None, CHANCE)
    assert (answer.values, answer.reasoning) == ({"probability": chance}, words + "</think> <think>")
    for end in range(len(whole)):
        with pytest.raises(ReplyParseError):
            parse_reply(whole[:end], None, CHANCE)


@pytest.mark.parametrize("key", ["explanation", "Explanation", "reasoning"])
def test_the_explanation_is_kept_under_either_key(key):
    assert parse_reply(f'{{"action": "buy", "{key}": "Cheap."}}', None, ACT).reasoning == "Cheap."
