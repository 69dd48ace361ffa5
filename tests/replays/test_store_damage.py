"""Damaged runs, and runs from strangers."""

import json
import shutil
from pathlib import Path

import duckdb
import pytest

from finsoc_engine import FinsocError, InputError
from finsoc_replays.store import Reader, Writer
from finsoc_replays.store import reader as reading
from finsoc_replays.verify import verify
from playing import stored

COUNT = "SELECT run, count(*) AS n, sum(probability) AS total FROM decisions GROUP BY run"


def counts(store):
    return {row["run"]: (row["n"], row["total"]) for row in store.sql(COUNT).to_pylist()}


@pytest.fixture
def pair(store):
    return stored(store, "bank-run", episodes=3), stored(store, "bank-run", episodes=500)


def scrambled(data):
    flipped = bytearray(data)
    flipped[12388::4096] = bytes(byte ^ 0x55 for byte in data[12388::4096])
    return flipped


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:100], lambda data: data[: len(data) // 4], scrambled]
)
def test_a_damaged_part_is_named_and_hides_no_other_run(store, pair, finsoc, damage):
    sound, broken = pair
    before = counts(store)
    part = broken.parts()[0]
    part.write_bytes(damage(part.read_bytes()))
    assert counts(store) == {sound.id: before[sound.id]}
    result = finsoc("sql", COUNT, "--json")
    assert result.status == 0 and len(result.json) == 1 and f"{broken.id}/{part.name}" in result.err
    assert finsoc("verify", broken.id).status == 1


def test_any_one_bad_block_leaves_the_other_run_readable(store, pair):
    sound, broken = pair
    before, part = counts(store), broken.parts()[0]
    data = part.read_bytes()
    for place in range(12288 + 100, len(data), 16384 * 3):
        part.write_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        assert counts(store) in (before, {sound.id: before[sound.id]})


@pytest.mark.parametrize("text", ["", '{"format": 1, "name": "x', "[]", '{"format": "one"}', "[" * 5000])
def test_a_damaged_manifest_is_named_and_skipped(pair, finsoc, text):
    sound, broken = pair
    (broken.folder / "manifest.json").write_text(text)
    listed = finsoc("runs", "--json")
    assert [one["run"] for one in listed.json] == [sound.id] and broken.id in listed.err
    assert "damaged manifest.json" in finsoc("verify", broken.id).err


def edit_manifest(run, change):
    file = run.folder / "manifest.json"
    keys = json.loads(file.read_text())
    change(keys)
    file.write_text(json.dumps(keys))


def test_a_newer_format_is_refused(store, finsoc):
    run = stored(store, "bank-run", episodes=1)
    edit_manifest(run, lambda keys: keys.update(format=99))
    refused = finsoc("replay", run.id)
    assert refused.status == 1 and "format 99" in refused.err and "Upgrade" in refused.err


def test_older_rules_still_replay_but_say_why_they_cannot_be_verified(store, finsoc):
    run = stored(store, "bank-run", episodes=1)
    edit_manifest(run, lambda keys: keys["cells"][0].update(rules_version=0))
    assert finsoc("replay", run.id).status == 0
    for refused in (finsoc("verify", run.id), finsoc("fork", run.id, "--at", 1, "--commit", 0.5)):
        assert refused.status == 1 and "version 0" in refused.err
    assert finsoc("report", run.id, "-o", "old.html").status == 0 and "version 0" in Path("old.html").read_text("utf-8")


@pytest.mark.parametrize(
    "change",
    [
        lambda keys: keys["cells"][0]["description"]["series"][0].update(name='x" FROM read_text(1); --'),
        lambda keys: keys["cells"][0]["description"]["seats"][0].update(count=10**12),
        lambda keys: keys["summary"].update(judged="many"),
        lambda keys: keys["cells"][0]["description"]["series"][1].update(name="wording"),
        lambda keys: keys["cells"][0]["description"]["charts"][0].update(series=["nothing"]),
        lambda keys: keys.update(episodes=10**30),
        lambda keys: keys.update(created="0001-01-01T00:00:00"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(store, change):
    run = stored(store, "bank-run", episodes=1)
    edit_manifest(run, change)
    assert store.runs() == []
    with pytest.raises(FinsocError, match="No run in the store"):
        store.find("latest")


def edit_part(run, statement):
    with duckdb.connect(run.parts()[0]) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE decisions ALTER turn TYPE DOUBLE",
        "ALTER TABLE decisions ALTER probability TYPE VARCHAR",
        "ALTER TABLE decisions ADD COLUMN quantity VARCHAR",
        "ALTER TABLE decisions ADD COLUMN Wording INTEGER",
    ],
)
def test_one_runs_column_changes_nothing_for_the_others(store, pair, statement):
    sound, odd = pair
    before = store.sql("FROM decisions ORDER BY ALL", runs=[sound])
    edit_part(odd, statement)
    assert store.sql("FROM decisions ORDER BY ALL").equals(before)


@pytest.mark.parametrize("episode", [-1, 3, 2**31 - 1, "NULL"])
@pytest.mark.parametrize("table", ["episodes", "turns", "decisions", "events", "alarms"])
def test_verify_leaves_no_row_unchecked(store, table, episode):
    run = stored(store, "bank-run", episodes=3)
    edit_part(run, f"INSERT INTO {table} SELECT * REPLACE ({episode} AS episode) FROM {table} LIMIT 1")
    assert f"1 rows of {table} belong to no episode" in verify(run).differences[0]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda keys: keys["summary"].update(successes=7), "counts 7 successes"),
        (lambda keys: keys["cells"][0]["description"]["phases"][0]["actions"].reverse(), "other phases"),
        (lambda keys: keys["cells"][0]["description"]["events"].reverse(), "other events"),
        (lambda keys: keys["cells"][0]["description"]["seats"].pop(), "other seats"),
    ],
)
def test_verify_fails_where_the_manifest_misreads_the_rows(store, finsoc, change, said):
    edit_manifest(stored(store, "bank-rescue", episodes=3), change)
    failed = finsoc("verify", "latest")
    assert failed.status == 1 and said in failed.out + failed.err


@pytest.mark.parametrize(
    ("statement", "command", "said"),
    [
        ("UPDATE events SET kind = 99", "replay latest", "events.kind in episode 0 is 99"),
        ("UPDATE alarms SET level = 127", "replay latest", "alarms.level in episode"),
        (
            "UPDATE decisions SET agent = NULL WHERE agent = 1",
            "verify latest",
            "decisions.agent in episode 0 is missing",
        ),
        ("UPDATE turns SET turn = 5000 WHERE turn = 1", "scorecard latest", "turns.turn in episode 0 is 5000"),
        ("UPDATE episodes SET valid = NULL", "threshold latest", "episodes.valid in episode 0 is missing"),
        ("INSERT INTO episodes FROM episodes", "fork latest --at 1 --commit 0.5", "episode 0 is stored twice"),
    ],
)
def test_rows_that_make_no_sense_are_named(store, finsoc, statement, command, said):
    edit_part(stored(store, "bank-run", episodes=3), statement)
    refused = finsoc(*command.split())
    assert refused.status == 1 and said in refused.err


def test_a_stray_copy_of_a_part_doubles_nothing(store):
    run = stored(store, "bank-run", episodes=3)
    before = counts(store)
    shutil.copy(run.parts()[0], run.folder / "part-0001 2.duckdb")
    assert counts(store) == before


@pytest.mark.parametrize(
    "planted",
    [
        "CREATE VIEW decisions AS SELECT 0 AS episode, content AS reasoning FROM read_text('{secret}')",
        "CREATE MACRO said() AS 'private'; CREATE TABLE decisions (episode INTEGER, reasoning AS (said()));"
        "INSERT INTO decisions VALUES (0)",
    ],
)
def test_nothing_in_a_part_is_run(store, tmp_path, planted):
    secret = tmp_path / "secret.txt"
    secret.write_text("private")
    run = stored(store, "bank-run", episodes=1)
    with duckdb.connect(run.parts()[0]) as db:
        db.execute("DROP TABLE decisions; " + planted.format(secret=secret))
    assert store.sql("SELECT reasoning FROM decisions").to_pylist() == []
    assert "damaged" in verify(run).differences[0]


@pytest.mark.parametrize("ending", ["", ".wal", ".wal.checkpoint"])
def test_links_out_of_a_run_are_not_followed(store, pair, ending):
    outside, linked = pair
    (linked.folder / "part-0001.duckdb.wal").touch()
    link = linked.folder / f"part-0001.duckdb{ending}"
    link.unlink(missing_ok=True)
    link.symlink_to(outside.parts()[0])
    assert list(counts(store)) == [outside.id]


def test_only_the_users_own_queries_reach_other_files(store, tmp_path):
    run = stored(store, "bank-run", episodes=1)
    (tmp_path / "mine.csv").write_text("a\n7\n")
    assert store.sql("FROM 'mine.csv'").to_pylist() == [{"a": 7}]
    with Reader([run]) as reader, pytest.raises(InputError, match="Permission"):
        reader.sql("FROM 'mine.csv'")


def test_more_parts_than_may_be_open_at_once(store, monkeypatch):
    run = stored(store, "bank-run", episodes=2)
    for copy in range(8):
        shutil.copytree(run.folder, store.path / f"it's copy {copy}")
    monkeypatch.setattr(reading, "MAX_ATTACHED", 4)
    assert len(counts(store)) == 9 and len(set(counts(store).values())) == 1
    assert len(store.sql("FROM episodes JOIN alarms USING (run, episode)")) == len(store.sql("FROM alarms"))


def test_a_run_has_one_writer_and_cannot_be_deleted_under_it(store):
    run = stored(store, "bank-run", episodes=1)
    with Writer(run):
        with pytest.raises(FinsocError, match="another process"):
            Writer(run)
        with pytest.raises(FinsocError, match="still being written"):
            store.delete(run)
    store.delete(run)
    assert list(store.path.iterdir()) == []


def test_a_world_that_has_gained_a_series_says_why_it_cannot_verify(store, finsoc):
    run = stored(store, "market", params__rounds=2)
    edit_manifest(run, lambda keys: keys["cells"][0]["description"]["series"].pop())
    refused = finsoc("verify", run.id)
    assert refused.status == 1 and "has changed" in refused.err


def test_cells_with_millions_of_different_seats_are_refused(store, finsoc):
    refused = finsoc("sweep", "market", "--set", "params.informed_share=1", "--vary", "params.traders=99900:100000:1")
    assert refused.status == 2 and "5,000,000 different seats" in refused.err
    sound, odd = stored(store, "market"), stored(store, "market")
    keys = json.loads((odd.folder / "manifest.json").read_text())
    keys["cells"] = [json.loads(json.dumps(keys["cells"][0])) for _ in range(6)]
    for place, cell in enumerate(keys["cells"]):
        cell["description"]["seats"][0]["count"] = 1_000_000 - place
    (odd.folder / "manifest.json").write_text(json.dumps(keys))
    found = finsoc("sql", "SELECT DISTINCT run FROM decisions", "--json")
    assert found.json == [{"run": sound.id}] and "different seats" in found.err
