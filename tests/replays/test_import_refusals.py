"""Logs that cannot be read."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finsoc_engine import InputError
from finsoc_replays import Store
from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.parsing import limits
from logs_made import HEADER, as_csv, as_json_lines, parquet, team_rows

CSV = as_csv(team_rows())


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("", [], "is empty"),
        (HEADER, [], "has no decisions"),
        ("time,bot,action\n2026-03-13,a,buy\n", [], "--map agent=COLUMN"),
        ('{"time":1773412200,"agent":"a"}\n', [], "--map action=COLUMN"),
        (HEADER + "01/02/2026,a,buy\n", [], "--dates dmy"),
        (HEADER + "01.02.2026,a,buy\n", [], "--dates mdy"),
        (HEADER + "26/02/01,a,buy\n26/02/02,a,buy\n", [], "--dates ymd"),
        (HEADER + "1,a,buy\n", [], "--map turn="),
        ("round,agent,action\n1,a,buy\n", [], "--map turn="),
        ("time;agent;action;price\n2026-03-13;a;buy;1.234\n", [], "--decimal comma"),
        (HEADER + '2026-03-13,b,"buy\n', [], "cut short (row 2)"),
        ((HEADER + "2026-03-13,é,buy\n").encode("cp1252"), [], "not UTF-8 text (row 2)"),
        (HEADER + "2026-03-13,a,buy\ntime,action,agent\n", [], "row 3, is a header in another order"),
        ('{\n "decisions": [\n ]\n', [], "not valid JSON"),
        ('{"decisions": 1\n', [], "no line that is a whole JSON object"),
        (b"PAR1 and nothing", [], "damaged Parquet"),
        (CSV, ["--map", "agent=agnet"], "Did you mean 'agent'"),
        (CSV, ["--map", "bot=agent"], "--map agent=bot"),
        (CSV, ["--turn-window", "5"], "like 30s"),
        (CSV, ["--timezone", "Berlin"], "Europe/Berlin"),
        (CSV, ["--prices", "missing.csv"], "Cannot read missing.csv"),
        ('{"agent":' + "[" * 5000 + "]" * 5000 + "}\n", [], "100 levels of nesting"),
        (HEADER + "".join(f"2026-03-13,a{n},buy\n" for n in range(limits.MAX_AGENTS + 1)), [], "20,000 agents"),
        (CSV.encode() + b"x" * (limits.MAX_LINE_BYTES + 1) + b"\n", [], "row 192, has more than 16,777,216 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause_and_leaves_no_run(content, arguments, cause, finsoc, store, tmp_path):
    (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = finsoc("import", "log.csv", *arguments)
    assert (done.status, cause in done.err, store.runs()) == (2, True, []), done.err


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("time,bot,action\n2026-03-13,a,buy\n", 'columns={"agent": "COLUMN"}'),
        (HEADER + "01/02/2026,a,buy\n", 'dates="dmy" or dates="mdy"'),
        (HEADER + "1,a,buy\n", 'columns={"turn": "COLUMN"}'),
        ('{"turn":1,"agent":"a","orders":[{"side":"buy"}],"fills":[{"side":"buy"}]}', '{"action": "orders[].KEY"}'),
    ],
)
def test_a_python_caller_is_advised_keywords(content, advice, imported):
    with pytest.raises(InputError) as refusal:
        imported(content)
    assert advice in str(refusal.value) and "--" not in str(refusal.value)


PIECES = [
    *'",;\n\r{}[]:\\ \0-%',
    "\ufeff",
    "1e999",
    "-1",
    "99999999999999999999",
    "\\ud800",
    "31/02/26",
    "²",
    "٣",
    "nan",
]


@settings(max_examples=40)
@given(
    st.sampled_from([as_csv, as_json_lines, parquet]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.text(max_size=4)), max_size=6),
)
@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, write, edits):
    data = write([{**row, "turn": 1, "stress": 1, "asset": "X"} for row in team_rows(1)])
    data = data if isinstance(data, bytes) else data.encode()
    for share, length, piece in edits:
        at = int(share * len(data))
        data = data[:at] + piece.encode() + data[at + length :]
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "log").write_bytes(data)
    store = Store(folder / "store")
    try:
        summary = import_log(folder / "log", store)
    except InputError:
        assert store.runs() == []
    else:
        assert len(store.sql("FROM raw_decisions")) == summary.decisions > 0
