"""One log as teams hold it: packed, in a database, in many files, in a pipe, and in a folder that grows."""

import gzip
import io
import json
import os
import sqlite3
import sys
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet
import pytest

from finsoc import import_log
from finsoc_engine import InputError
from finsoc_replays import Store
from finsoc_replays.logs.parsing import streams
from finsoc_replays.logs.sources.file import folder as followed
from finsoc_replays.logs.summary import stored_summary
from logs_made import AGENTS, as_csv, as_json_lines, parquet, stored, team_rows
from watching import append, watched

ROWS = team_rows()
CSV = as_csv(ROWS).encode()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    (folder / "log.csv").write_bytes(CSV)
    return stored(store := Store(folder / "store"), import_log(folder / "log.csv", store).run)


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    return folder


def insert(database, rows, table="log"):
    database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(rows[0])})")
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})", rows)
    database.commit()


def packed(logs):
    (logs / "log.csv.gz").write_bytes(gzip.compress(CSV[:999]) + gzip.compress(CSV[999:]))
    return logs / "log.csv.gz"


def in_database(logs):
    with closing(sqlite3.connect(logs / "a #1?.db")) as database:
        insert(database, [{"name": "ada"}], "agents")
        insert(database, [ROWS[0] | {"price": str(ROWS[0]["price"])}, *ROWS[1:]])
    return logs / "a #1?.db"


def in_document(logs):
    (logs / "log.json").write_text(json.dumps({"version": 1, "decisions": ROWS}, indent=1))
    return logs / "log.json"


def partitioned(logs):
    pyarrow.parquet.write_to_dataset(pa.Table.from_pylist(ROWS), logs, partition_cols=["agent"])
    return logs


def globbed(logs):
    (logs / "old").mkdir()
    (logs / "old" / "day1.csv").write_text(as_csv(ROWS[:52]))
    (logs / "day2.csv").write_text(as_csv(ROWS[52:], ";"))
    (logs / "other.csv").write_bytes(CSV)
    return logs / "**" / "day*.csv"


@pytest.mark.parametrize("save", [packed, in_database, in_document, partitioned, globbed])
def test_each_container_gives_the_same_run(save, logs, store, expected):
    assert stored(store, import_log(save(logs), store).run) == expected


def test_a_folder_names_what_it_does_not_read(finsoc, logs, store, expected):
    (logs / "1.csv").write_text(as_csv(ROWS[:50]) + "never,ada,buy,,,\n")
    (logs / "2.jsonl").write_text(as_json_lines(ROWS[50:99]))
    (logs / "2.jsonl.gz").write_bytes(gzip.compress((logs / "2.jsonl").read_bytes()))
    (logs / "prices.csv").write_text("time,price\n2026-03-13,1\n")
    first = import_log(logs, store).run
    (logs / "3.parquet").write_bytes(parquet(ROWS[99:]))
    done = finsoc("import", *logs.iterdir())
    assert "lack a column: prices.csv" in done.out and "1.csv, row 52" in done.out
    (run,) = store.runs()
    assert run.id != first and stored(store, run.id) == expected


@pytest.mark.parametrize("is_watched", [False, True])
def test_overlapping_exports_count_once(is_watched, logs, store, expected):
    (logs / "1.csv").write_text(as_csv(ROWS[:60]))
    (logs / "2.csv").write_text(as_csv(ROWS[40:90]))
    (logs / "3.jsonl").write_text(as_json_lines([row | {"time": row["time"] + "Z"} for row in ROWS[55:120]]))
    (logs / "4.parquet").write_bytes(parquet(ROWS[100:]))
    summary = stored_summary(watched(logs, store, iter(()))) if is_watched else import_log(logs, store)
    assert stored(store, summary.run) == expected
    assert [(skipped.rows, skipped.first) for skipped in summary.unusable] == [(75, "2.csv, row 2")]


@pytest.mark.parametrize(
    ("first", "second", "decisions"),
    [
        ([{}], [{}, {}], 2),
        ([{}, {}], [{"qty": ""}], 2),
        ([{"qty": 1}], [{"qty": 2}], 2),
        ([{"model": "a"}], [{"model": "b"}], 2),
        ([{"date": "", "turn": 1}], [{"date": "", "turn": 1}], 2),
    ],
)
def test_rows_that_are_only_alike_are_all_kept(first, second, decisions, logs, store):
    order = {"date": "2026-03-13", "agent": "ada", "action": "buy"}
    for name, changes in (("1.csv", first), ("2.csv", second)):
        rows = [{key: cell for key, cell in (order | change).items() if cell or key != "date"} for change in changes]
        (logs / name).write_text(as_csv(rows))
    assert import_log(logs, store).decisions == decisions


def test_partitions_by_year_month_and_day_give_the_date(logs, store):
    rows = [{"year": 2026, "month": 3, "day": day, "agent": "ada", "action": "buy"} for day in (9, 10)]
    pyarrow.parquet.write_to_dataset(pa.Table.from_pylist(rows), logs, partition_cols=["year", "month", "day"])
    import_log(logs, store)
    days = store.sql("SELECT strftime(time, '%Y-%m-%d') AS day FROM turns ORDER BY turn")["day"]
    assert days.to_pylist() == ["2026-03-09", "2026-03-10"]


def test_a_file_name_can_be_the_agent(logs, store):
    for agent in AGENTS[:2]:
        (logs / f"{agent}.csv").write_text("time,action\n2026-03-13,buy\n,\n")
    run = import_log(logs, store, columns={"agent": "filename"}).run
    assert [row["agent"] for row in stored(store, run)[0]] == ["ada", "bo"]


def test_a_database_that_is_being_written_and_has_two_logs(logs, store):
    with closing(sqlite3.connect(file := logs / "log.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        insert(database, ROWS[:5])
        insert(database, ROWS[:3], "paper")
        with pytest.raises(InputError, match=r"log, paper\. Choose one with table="):
            import_log(file, store)
        assert import_log(file, store, table="paper").decisions == 3
        assert import_log(file, store, table="log").decisions == 5
        insert(database, ROWS[5:10])
        assert import_log(file, store, table="log").decisions == 10
    assert len(store.runs()) == 2


def test_unpacking_is_bounded(logs, store, monkeypatch):
    monkeypatch.setattr(streams, "MAX_GZIP_RATIO_FROM_BYTES", 1 << 20)
    (logs / "log.gz").write_bytes(gzip.compress(CSV + b"\n" * (4 << 20)))
    with pytest.raises(InputError, match="more than 500 bytes for each packed byte"):
        import_log(logs / "log.gz", store)


@pytest.mark.parametrize(
    ("command", "data"), [("import", gzip.compress(CSV)), ("watch", CSV[:-1])], ids=["import", "watch"]
)
def test_a_pipe(command, data, finsoc, store, expected, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert finsoc(command, "-").status == 0
    assert stored(store, store.find("stdin").id) == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"time,bot,action\n")))
    assert "stdin has no column for agent" in finsoc(command, "-").err


def test_a_folder_that_grows_stores_what_its_import_does(logs, store, expected, monkeypatch):
    monkeypatch.setattr(followed, "PAUSE_FACTOR", 0)

    def steps():
        (logs / "prices.csv").write_text("time,price\n2026-03-13,1\n")
        yield append(logs / "log.csv", as_csv(ROWS[:30])[:-20])
        yield append(logs / "log.csv", as_csv(ROWS[:30])[-20:])
        append(logs / "log.csv", as_csv(ROWS[30:40], header=False))
        (logs / "log.csv").rename(logs / "log.csv.1")
        yield append(logs / "log.csv", as_csv(ROWS[40:60]))
        yield (logs / "log.csv.1.gz").write_bytes(gzip.compress((logs / "log.csv.1").read_bytes()))
        yield (logs / "log.csv.1").unlink()
        yield (logs / "part.parquet").write_bytes(parquet(ROWS[60:90])[:-50])
        yield (logs / "part.parquet").write_bytes(parquet(ROWS[60:90]))
        with closing(sqlite3.connect(logs / "more.db")) as database:
            yield insert(database, ROWS[90:120])
            yield insert(database, ROWS[120:])

    run = watched(logs, store, steps())
    assert stored(store, run.id) == stored(store, import_log(logs, store).run) == expected


def test_a_named_folder_is_carried_on_without_its_old_files(logs, store, monkeypatch):
    monkeypatch.setattr(followed, "PAUSE_FACTOR", 0)
    (old := logs / "1.csv").write_text(as_csv(ROWS[:50]))
    os.utime(old, (0, 0))
    (logs / "2.csv").write_text(as_csv(ROWS[50:90]))
    watched(logs, store, iter(()), name="desk")
    append(logs / "2.csv", as_csv(ROWS[90:], header=False))
    opened = []
    monkeypatch.setattr(followed, "can_be_followed", lambda path: opened.append(path.name) or True)

    def steps():
        assert opened == ["2.csv"]
        yield old.rename(logs / "old.csv")

    run = watched(logs, store, steps(), name="desk")
    assert opened == ["2.csv", "old.csv"] and len(stored(store, run.id)[0]) == len(ROWS)


def test_latest_is_the_run_of_the_last_import(logs, store):
    for name, rows in (("a", 5), ("b", 10), ("a", 5), ("b", 10), ("a", 5), ("c", 15)):
        (logs / name).write_text(as_csv(ROWS[:rows]))
        assert import_log(logs / name, store).run == store.find("latest").id


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_files_with_different_separators_keep_their_own_decimal_marks(store, tmp_path, order):
    (logs := tmp_path / "logs").mkdir()
    (logs / f"{order[0]}.csv").write_text('turn,agent,action,confidence,size\n1,a,buy,0.5,2.5\n2,a,buy,0.5,"1,500"\n')
    (logs / f"{order[1]}.csv").write_text("turn;agent;action;confidence;size\n1;b;buy;0,5;1.500\n2;b;buy;0,5;2,500\n")
    import_log(logs, store)
    assert store.sql("SELECT size FROM decisions ORDER BY agent, turn")["size"].to_pylist() == [2.5, 1500, 1500, 2.5]


def test_a_date_that_never_comes_does_not_stop_an_import_of_parquet(store, tmp_path):
    valid_to = pa.array([2**31 - 1], pa.date32())  # DuckDB's 'infinity'
    columns = {"turn": [1], "agent": ["a"], "orders": [[{"side": "buy"}]], "valid_to": valid_to}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "log.parquet")
    import_log(tmp_path / "log.parquet", store)
    assert store.sql("FROM decisions")["action"].to_pylist() == ["buy"]
