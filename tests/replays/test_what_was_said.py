"""One reader behind model replies, logs, importers and the veto."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from finsoc_engine.description import Phase
from finsoc_engine.llm.parsing import ReplyParseError, parse_reply
from finsoc_replays import import_log, veto
from finsoc_replays.logs import actions
from finsoc_replays.logs.actions import ActionReader, CallOutcome
from said import CANCELLED, NEVER_BUY, NOT_OWN_OBJECTS, PROSE, READ_OBJECTS

TRADE = Phase(name="trade", role="r", actions=("sell", "hold", "buy"))
BUYING, SELLING = '{"action": "buy"}', '{"action": "sell"}'
READER = ActionReader({})


def from_model(text, phase=TRADE):
    try:
        return phase.actions[int(parse_reply(text, None, phase).values["action"])]
    except ReplyParseError:
        return None


def from_log(text):
    verdict = READER.read(text)
    return verdict.name.lower() if verdict < CallOutcome.NONE else None


def from_veto(text):
    return veto({"a": text, "b": text}).action


READERS = pytest.mark.parametrize("read", [from_model, from_log, from_veto])


@READERS
def test_an_agents_own_object_is_read(read):
    assert [text for text in READ_OBJECTS if read(text.replace("OBJ", BUYING)) != "buy"] == []


@READERS
def test_an_object_that_is_not_the_agents_answer_is_never_read(read):
    assert [text for text in NOT_OWN_OBJECTS if read(text.replace("OBJ", BUYING)) is not None] == []


@pytest.mark.parametrize("side", PROSE)
def test_plain_statements_and_the_words_of_trading_are_read(side):
    assert [text for text in PROSE[side] if from_log(text) != side] == []


def test_what_is_quoted_negated_conditional_or_past_is_no_stance():
    assert [text for text in NEVER_BUY if from_log(text) is not None] == []


def test_a_cancelled_order_is_no_stance_and_no_failure():
    assert [text for text in CANCELLED if READER.parse(text) != actions.CANCELLED] == []


def test_a_model_may_use_any_word_of_trading_but_only_for_a_trade():
    views = Phase(name="view", role="r", actions=("bearish", "neutral", "bullish"))
    assert from_model('{"action": "Underweight"}', views) == "bearish"
    assert from_model('{"action": "add"}', Phase(name="bill", role="r", actions=("lower", "keep", "raise"))) is None


def test_a_users_words_come_first_even_where_they_are_numbers():
    reader = ActionReader({"close": "sell", "add": "none", "1": "buy", "2": "sell"})
    texts = "Close", "I will add", "1", '{"action": "2"}', "3"
    assert [reader.read(text).name for text in texts] == ["SELL", "NONE", "BUY", "SELL", "UNREAD"]


SHAPES = [
    *(
        ("<{}>", "</{}>"),
        ("<x:{}>", "</x:{}>"),
        ('<{} effort="high">', "</{}>"),
        ("[{}]", "[/{}]"),
        ("<|{}|>", "<|/{}|>"),
    ),
    *(("<|begin_of_{}|>", "<|end_of_{}|>"), ("[BEGIN {}]", "[END {}]"), ("◁{}▷", "◁/{}▷"), ("<start_{}>", "<end_{}>")),
    ("<|channel|>{}<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
NAMES = st.from_regex(r"z[a-z]{1,8}(_z[a-z]{1,5})?|Z[A-Z]{1,8}", fullmatch=True)
DRAFTS = st.lists(
    st.sampled_from(
        [BUYING, '{"action": "bu', "Buy.", "<answer>buy</answer>", "if", "not", '"', "}", "\n", "<b>", "[A]"]
    ),
    min_size=1,
    max_size=6,
).map(" ".join)


@given(st.sampled_from(SHAPES), NAMES, DRAFTS, st.sampled_from(["SELL", SELLING, f"<answer>{SELLING}</answer>"]))
def test_no_draft_in_any_tag_changes_the_answer_or_becomes_one(shape, name, draft, answer):
    opens, closes = (part.format(name) for part in shape)
    for read in (from_model, from_log, from_veto):
        assert read(f"{opens}{draft}{closes}{answer}") == "sell"
        assert read(f"{opens}{draft}{closes}") is None
        assert read(f"{opens}{draft}") is None


@given(st.lists(st.sampled_from([*"{}[]<>\"'`:,.?()\\|/\n \ufffc\ufff9", "0", "a", "buy", "```", "~~", "<a>", "İ"])))
def test_no_text_breaks_the_reader(pieces):
    text = "".join(pieces)
    assert {from_model(text), from_log(text)} <= {"buy", None}


@pytest.mark.parametrize("piece", ["{", '{"a":', '{"a"</x>', "<a>", "x [a] ", " 'a", '"', "(", "<|channel|>a "])
def test_a_long_run_of_marks_is_unread(piece):
    text = piece * (50_000 // len(piece))
    assert (from_model(text), from_log(text)) == (None, None)


def test_an_orders_status_decides_whether_it_is_a_stance(tmp_path, store):
    standing = ["filled", "NEW", "accepted", "Submitted", "partially_filled", "PARTIALLY_FILLED_CANCELED", ""]
    cancelled = ["Canceled", "REJECTED", "expired", "refused", "Aborted", "ApiCancelled", "pending_cancel", "TIMED_OUT"]
    failed = ["timeout", "connection refused"]
    rows = [f"1,agent {place},sell,{status}" for place, status in enumerate([*standing, *cancelled, *failed])]
    (log := tmp_path / "orders.csv").write_text(
        "\n".join(["turn,agent,side,status", *rows, "1,x,Exit,filled", "1,y,hold,timed out"])
    )
    summary = import_log(log, store)
    assert (summary.sell, summary.failed) == (len(standing), len(failed) + 1)
    assert summary.no_opinion_causes == {"order cancelled or rejected": len(cancelled), "trade without a side": 1}
    assert len(store.sql("FROM alarms WHERE kind = 'outage'")) == 0


def test_the_summary_says_how_to_give_a_trade_its_side(tmp_path, finsoc):
    (log := tmp_path / "exits.csv").write_text("turn,agent,action\n1,a,exit\n1,b,buy\n")
    assert "sell=close,exit" in finsoc("import", log).out
    assert "sell=close,exit" not in finsoc("import", log, "--map", "sell=close,exit").out


MARKER = "FINAL TRANSACTION PROPOSAL"
REPORTS = [
    ("market_report", f"Buyers may sell if it dips.\n\n{MARKER}: **BUY**", 1),
    ("market_report", f"Therefore, my {MARKER} is **SELL**.", -1),
    ("market_report", f"I conclude with {MARKER}: **BUY** with a stop if it falls below $90", 1),
    ("market_report", f"### {MARKER}\n\n**HOLD** - wait for earnings", 0),
    ("market_report", f"Given that it may not last, {MARKER}: **SELL**", -1),
    ("market_report", f"Trend intact {MARKER}: **BUY**", 1),
    ("market_report", f"The trend is weak: {MARKER}: **SELL** ACME", -1),
    ("market_report", f"{MARKER} for ACME: **BUY**", 1),
    ("market_report", f"{MARKER}: **BUY** ✅", 1),
    ("market_report", f"Key risks:\n- Analysts may cut.\n\n---\n**{MARKER}:** **HOLD**", 0),
    ("market_report", f"Analyst ratings:\n- 12 buy\n- 3 sell\n{MARKER}: **HOLD**", 0),
    ("market_report", f"Sales rose.\n[Reuters] Margins too.\n[SEC] A filing came.\n\n{MARKER}: **BUY**", 1),
    ("market_report", f'{MARKER}: **HOLD**\n\nThe trader wrote "{MARKER}: **BUY**".', 0),
    ("market_report", f"> {MARKER}: **BUY**\n\nThat is not for me to say.", None),
    ("market_report", f"If margins recover, {MARKER}: **BUY**", None),
    ("market_report", f"It is too early for a {MARKER}: **BUY**", None),
    ("market_report", f"<muse>{MARKER}: BUY</muse>Flat.", None),
    ("market_report", f"{MARKER}: Buy-side flows are thin", None),
    ("market_report", f"{MARKER}: **BUY**\n\n{MARKER}: **SELL**", None),
    ("market_report", "**Rating**: Buy", None),
    ("sentiment_report", "**Overall Sentiment:** **Mildly Bearish** (Score: 4.1/10)\n**Confidence:** Low\n\nBuy.", -1),
    ("sentiment_report", "**Overall Sentiment:** **Mixed** (Score: 5.0/10)", None),
    ("sentiment_report", f"**Overall Sentiment:** **Bullish** (Score: 8.0/10)\n\n{MARKER}: **HOLD**", 0),
    (
        "final_trade_decision",
        "**Rating**: Underweight\n\n**Executive Summary**: Hold the rest. Street rating: Buy.",
        -1,
    ),
    ("final_trade_decision", '{"Rating": "Overweight", "Executive Summary": "Do not sell."}', 1),
    ("final_trade_decision", "Last week's rating: Buy\nNothing is new.", None),
]


def test_tradingagents_reports_give_only_their_own_marked_stance(tmp_path, store):
    states = {
        day: {"company_of_interest": "ACME", "trade_date": f"2026-01-{day:02}", key: report}
        for day, (key, report, _) in enumerate(REPORTS, 1)
    }
    (log := tmp_path / "full_states_log.json").write_text(json.dumps(states))
    import_log(log, store)
    read = store.sql("SELECT reasoning, stance FROM decisions WHERE reasoning IS NOT NULL ORDER BY turn").to_pylist()
    assert [tuple(row.values()) for row in read] == [(report, stance) for _, report, stance in REPORTS]
