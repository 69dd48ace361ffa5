"""The index, and opening only the runs that a query names, never change an answer."""

import os
import random
import shutil
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
import pytest
from filelock import FileLock

import finsoc
from finsoc_replays import Store
from finsoc_replays.queries.alarm_coverage import index as judged_index
from finsoc_replays.queries.run_list import RunList, list_runs
from finsoc_replays.store import Reader, Run, Writer, index_file, row_index, run_index, store_reader
from finsoc_replays.store.alarm_state import acknowledge
from finsoc_replays.store.attach import Attachments
from finsoc_replays.store.columns import connect
from finsoc_replays.store.manifest import DamagedRunError, Manifest
from finsoc_replays.store.run_filter import filtered_views
from playing import stored

RELEASED = Path(__file__).parents[1] / "formats" / "1.zip"


@pytest.fixture(autouse=True)
def index_small_stores(monkeypatch):
    for module in (run_index, store_reader):
        monkeypatch.setattr(module, "MIN_RUNS", 2)


@pytest.fixture
def opened(monkeypatch):
    """The ids of the runs whose parts are opened from now on."""
    ids, attach = set(), Attachments.attach
    monkeypatch.setattr(
        Attachments, "attach", lambda self, parts: ids.update(part.parent.name for part in parts) or attach(self, parts)
    )
    return ids


def runs_from_their_folders(store):
    runs = []
    for folder in store.path.iterdir():
        with suppress(DamagedRunError):
            runs.append(Run.open(folder))
    return sorted(runs, key=lambda run: run.manifest.created, reverse=True)


def assert_same_answers(store, *queries):
    runs = runs_from_their_folders(store)
    assert store.runs() == runs and [run.header for run in store.runs()] == [run.header for run in runs]
    with Reader(runs) as every_run:
        for query in queries:
            assert store.sql(f"{query} ORDER BY ALL").equals(every_run.sql(f"{query} ORDER BY ALL")), query


class Changes:
    """What can happen to a store. Each method takes one of its runs."""

    def __init__(self, store, others, chance, writers):
        self._store, self._others, self._chance, self._writers = store, others, chance, writers

    def _new_folder(self):
        return self._store.path / f"it's {self._chance.random()}"

    def _index_file(self):
        files = [file for file in sorted(self._store.path.glob(".cache/*")) if file.stat().st_size]
        return self._chance.choice(files or [Path("none")])

    def add(self, _):
        stored(self._store, "bank-run", episodes=2, mechanism=self._chance.choice(["insurance", "suspension"]))

    def copy_in(self, _):
        shutil.copytree(self._chance.choice(self._others), self._new_folder())

    def delete(self, run):
        self._store.delete(run)

    def rename(self, run):
        run.folder.rename(self._new_folder())

    def replace(self, run):
        shutil.rmtree(run.folder)
        shutil.copytree(self._chance.choice(self._others), run.folder)

    def extend(self, _):
        run = stored(self._store, "rollover", episodes=1)
        self._store.sql("FROM episodes")
        finsoc.resume(run, episodes=2)

    def annotate(self, run):
        acknowledge(run, "0123456789ab")

    def kill_before_an_outcome(self, run):
        run.manifest.model_copy(update={"status": "running"}).save(run.folder)
        for part in run.parts():
            with suppress(duckdb.Error), duckdb.connect(part) as db:
                db.execute("DELETE FROM episodes WHERE episode = 0")

    def start_writing(self, run):
        self._writers.enter_context(Writer(run))

    def stop_writing(self, _):
        self._writers.close()

    def damage_a_part_and_set_its_time_back(self, run):
        for part in run.parts()[:1]:
            stat = part.stat()
            part.write_bytes(bytes(stat.st_size))
            os.utime(part, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    def damage_a_manifest(self, run):
        (run.folder / "manifest.json").write_text("{")

    def damage_the_index(self, _):
        with suppress(FileNotFoundError):
            content = bytearray((file := self._index_file()).read_bytes())
            content[self._chance.randrange(len(content))] ^= 1
            file.write_bytes(content)

    def remove_a_file_of_the_index(self, _):
        self._index_file().unlink(missing_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_no_change_to_a_store_makes_the_index_change_an_answer(store, tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    zipfile.ZipFile(RELEASED).extractall(tmp_path / "released")
    others = sorted(file.parent for file in (tmp_path / "released").rglob("manifest.json"))
    for folder in chance.sample(others, 6):
        shutil.copytree(folder, store.path / folder.name)
    names = [name for name in vars(Changes) if not name.startswith("_")]
    assert_same_answers(store, "FROM episodes")
    with ExitStack() as writers:
        changes = Changes(store, others, chance, writers)
        for name in chance.sample(names, len(names)):
            getattr(changes, name)(chance.choice([run for run in store.runs() if not run.has_writer()]))
            with monkeypatch.context() as patch:
                if chance.random() < 0.3:
                    patch.setattr(index_file.IndexFile, "is_writable", lambda _: False)
                reopened, one = chance.choice([store, Store(store.path)]), chance.choice(store.runs()).id
                filtered = f"FROM alarms a LEFT JOIN turns USING (run, episode, turn) WHERE run = $${one}$$"
                assert_same_answers(reopened, "FROM episodes", chance.choice(["FROM alarms", "FROM runs", filtered]))
        assert list(store.path.glob(".cache/rows-*.duckdb"))
        indexed = list_runs(Store(store.path))
        shutil.rmtree(store.path / ".cache")
        assert indexed == list_runs(Store(store.path))


@pytest.fixture
def copies(store):
    run = stored(store, "bank-run", episodes=2)
    for name in "abc":
        shutil.copytree(run.folder, store.path / name)
    store.delete(run)
    return store


def count(store, view="episodes"):
    return Store(store.path).sql(f"SELECT count(*) AS n FROM {view}")["n"][0].as_py()


def test_only_new_runs_are_opened(copies, opened, monkeypatch):
    assert count(copies) == 6 and list_runs(copies) and opened == set("abc")
    opened.clear()
    shutil.copytree(copies.path / "a", copies.path / "d")
    assert count(copies) == 8 and list_runs(copies) and opened == {"d"}
    opened.clear()
    monkeypatch.setattr(Manifest, "parse", None)
    monkeypatch.setattr(judged_index, "_judged", None)
    assert count(copies) == 8 and count(copies, "alarms") and len(list_runs(Store(copies.path))) == 4 and not opened


def test_a_listed_run_keeps_its_manifest_when_it_is_deleted(copies):
    copies.runs()
    run = Store(copies.path).runs()[0]
    copies.delete(run)
    assert run.manifest.episodes == 2


def test_an_update_that_is_under_way_or_cut_short_changes_no_answer(copies, opened, monkeypatch):
    assert count(copies) == 6
    shutil.copytree(copies.path / "a", copies.path / "d")
    with FileLock(copies.path / ".cache" / "rows.lock"):
        assert count(copies) == 8
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(index_file.IndexFile, "save", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        row_index.RowIndex(copies.path).attach(connect(), runs_from_their_folders(copies))
    (copies.path / ".cache" / "rows-draft.duckdb.wal").write_text("left by a kill")
    opened.clear()
    assert count(copies) == 8 and opened == {"d"} and len(list(copies.path.glob(".cache/rows-*"))) == 1


def test_a_link_in_place_of_the_index_is_not_written_through(copies, tmp_path):
    (tmp_path / "mine").mkdir()
    (copies.path / ".cache").symlink_to(tmp_path / "mine")
    assert count(copies) == 6 and list_runs(copies) and not list((tmp_path / "mine").iterdir())


def test_a_damaged_part_is_named_by_every_query(copies, caplog):
    (copies.path / "a" / "part-0001.duckdb").write_text("damaged")
    assert (count(copies), count(copies)) == (4, 4) and caplog.text.count("a/part-0001.duckdb:") == 2


def test_the_list_of_a_screen_sees_a_run_extended(copies):
    listed = RunList(copies)
    assert listed.refresh() and not listed.refresh()
    finsoc.resume("a", episodes=3, store=copies)
    assert listed.refresh() and sorted(entry.episodes for _, entry in listed.entries) == [2, 2, 3]


def test_a_filter_on_run_opens_only_that_run_and_keeps_the_columns_of_all(copies, opened):
    stored(copies, "market", params__rounds=2)
    opened.clear()
    rows = copies.sql("FROM decisions WHERE run = ?", ["b"])
    assert opened == {"b"} and len(rows) and rows["quantity"].null_count == len(rows)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("FROM decisions WHERE run = 'a' AND turn = 1", {"decisions": "a"}),
        ("FROM Decisions D WHERE 'a' = d.RUN OR run IN ('b', $1)", {"decisions": "abc"}),
        ("FROM turns WHERE run IN $2 AND run IN ['a', 'c']", {"turns": "a"}),
        ("SELECT turns FROM episodes JOIN calls USING (run) WHERE run = 'a'", {"episodes": "a", "calls": "a"}),
        ("FROM turns t LEFT JOIN calls c ON c.run = t.run AND true WHERE t.run = 'a'", {"turns": "a", "calls": "a"}),
        ("FROM turns t JOIN calls USING (turn) WHERE t.run = 'a'", {"turns": "a", "calls": None}),
        ("WITH t AS (FROM turns WHERE run = 'a') FROM t UNION FROM turns WHERE run = 'b'", {"turns": "ab"}),
        ("FROM turns WHERE run = 'a' AND turn = (SELECT max(turn) FROM turns)", {"turns": None}),
        ("FROM turns WHERE run = 'a' OR turn = 1", {"turns": None}),
        ("FROM turns WHERE NOT run = 'a'", {"turns": None}),
        ("FROM turns WHERE run NOT IN ('a')", {"turns": None}),
        ("FROM turns WHERE run IN $1", {"turns": None}),
        ("FROM turns WHERE run = 'A' COLLATE nocase", {"turns": None}),
        ("FROM turns t(id, run) WHERE run = '0'", {"turns": None}),
        ("FROM turns t WHERE EXISTS (FROM calls WHERE t.run = 'a')", {"turns": None, "calls": None}),
        ("FROM turns t LEFT JOIN calls c ON t.run = 'a'", {"turns": None, "calls": None}),
        ("FROM turns t ASOF JOIN calls c USING (turn) WHERE c.run = 'a'", {"turns": None, "calls": None}),
        ("FROM turns t POSITIONAL JOIN calls c WHERE c.run = 'a'", {"turns": None, "calls": None}),
        ("FROM turns WHERE run = 'a' USING SAMPLE 5", {"turns": None}),
        ("FROM (SELECT 'a' AS run FROM turns) WHERE run = 'a'", {"turns": None}),
        ("FROM query_table('turns') UNION FROM turns WHERE run = 'a'", {"turns": None}),
        ("WITH calls AS (SELECT 'a' AS run) FROM calls WHERE run = 'a'", {"calls": None}),
        ("COPY turns TO 'a.csv'", {"turns": None}),
    ],
)
def test_the_runs_that_a_query_can_read(query, expected):
    found = filtered_views(duckdb.default_connection(), query, ["c", ["a", "b"]])
    assert found == {view: runs and set(runs) for view, runs in expected.items()}
