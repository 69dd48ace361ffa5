"""A team's closed parts are merged, and no reader or kill can tell."""

import shutil
from pathlib import Path

import pytest

from finsoc_engine.schema import schema
from finsoc_replays import Store
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.teams import Teams
from finsoc_replays.store import Reader, attach, merging, part_writer
from finsoc_replays.store.last_parts import LastParts
from logs_made import AGENTS, stored, team_rows

ROWS = [row | {"reasoning": f"reason {number}"} for number, row in enumerate(team_rows(14))]
REASONS = "SELECT reasoning FROM raw_decisions"


def sent(store, rows):
    teams = Teams(LiveSetup(store, "desk", "listen", "the test", LogOptions()))
    for start in range(0, len(rows), 2 * len(AGENTS)):
        teams.add(table_of(rows[start : start + 2 * len(AGENTS)])).wait()
        teams.logs["desk"].wait(hurry=True)
    teams.close()
    return store.find("desk")


def merge(run):
    merger = merging.PartMerger(run, schema(cell.description for cell in run.manifest.cells))
    merger.start(run.parts()[-2:])
    merger.wait()


@pytest.fixture(scope="module")
def unmerged(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(part_writer, "PART_BYTES", 0)
        patch.setattr(merging, "MIN_PARTS", 99)
        return sent(Store(tmp_path_factory.mktemp("unmerged")), ROWS[:-3])


@pytest.fixture
def store(unmerged, tmp_path):
    return Store(shutil.copytree(unmerged.folder.parent, tmp_path / "runs"))


def test_a_reader_gets_every_row_in_order_if_parts_are_merged_as_it_opens_them(store, monkeypatch, caplog):
    run, open_part = store.find("desk"), attach.Attachments._open
    parts = run.parts()

    def merge_first(attachments, part):
        if part == parts[1]:
            monkeypatch.undo()
            merge(run)
        return open_part(attachments, part)

    monkeypatch.setattr(attach.Attachments, "_open", merge_first)
    with Reader([run]) as reader:
        assert reader.sql(REASONS)["reasoning"].to_pylist() == [row["reasoning"] for row in ROWS[:-3]]
    assert len(run.parts()) == 3 < len(parts) and not caplog.text


@pytest.mark.slow
def test_a_kill_at_any_rename_or_deletion_loses_and_doubles_nothing(store, tmp_path, monkeypatch):
    killed = []

    def copy_before(change):
        def changed(path, *arguments, **options):
            if path.name.startswith("part-") and path.exists():
                killed.append(Store(shutil.copytree(store.path, tmp_path / f"killed-{len(killed)}")))
            return change(path, *arguments, **options)

        return changed

    monkeypatch.setattr(Path, "replace", copy_before(Path.replace))
    monkeypatch.setattr(Path, "unlink", copy_before(Path.unlink))
    merge(store.find("desk"))
    sent(store, [])
    monkeypatch.undo()

    whole = Store(tmp_path / "whole")
    expected = stored(whole, sent(whole, ROWS).id)
    assert len(killed) > 10
    for copy in killed:
        assert copy.sql(REASONS)["reasoning"].to_pylist() == [row["reasoning"] for row in ROWS[:-3]]
        (copy.find("desk").folder / "monitor-state.npz").unlink()
        run = sent(copy, ROWS[-3:])
        assert stored(copy, run.id) == expected
        assert sorted(run.folder.glob("part-*")) == run.parts() and len(run.parts()) <= 3


def test_a_damaged_part_is_kept_and_so_are_its_neighbours(store, caplog):
    parts = store.find("desk").parts()
    parts[1].write_bytes(b"x" * 50_000)
    run = sent(store, ROWS[-3:])
    assert run.parts()[:4] == parts[:4] and caplog.text.count("Cannot merge") == 1
    assert sorted(run.folder.glob("part-*")) == run.parts()


def test_a_stop_cancels_a_long_merge_and_leaves_the_parts(store, monkeypatch, caplog):
    monkeypatch.setattr(merging, "MAX_WAIT_SECONDS", 0)
    monkeypatch.setattr(
        merging.Part,
        "copy_from",
        lambda part, _: part._db.execute("SELECT sum(i) FROM range(10000000000000) numbers(i)").fetchall(),
    )
    run = store.find("desk")
    files = sorted(run.folder.iterdir())
    merge(run)
    assert sorted(run.folder.iterdir()) == files and not caplog.text


def test_a_program_that_sends_one_batch_at_each_start_does_not_rewrite_the_whole_run(tmp_path, monkeypatch):
    monkeypatch.setattr(part_writer, "PART_BYTES", 0)
    monkeypatch.setattr(merging, "MIN_PARTS", 99)
    store, size, copied, replaced = Store(tmp_path), 2 * len(AGENTS), [], LastParts.replaced

    def counted(parts, pending):
        old, rows = replaced(parts, pending)
        copied.append(len(dict(rows)["decisions"]))
        return old, rows

    monkeypatch.setattr(LastParts, "replaced", counted)
    for start in range(0, 5 * size, size):
        teams = Teams(LiveSetup(store, "desk", "listen", "the test", LogOptions()))
        teams.add(table_of(ROWS[max(0, start - 1) : start + size - 1]))
        teams.close()
    assert len(copied) == 4 and max(copied[2:]) == size
    assert store.sql(REASONS)["reasoning"].to_pylist() == [row["reasoning"] for row in ROWS[: 5 * size - 1]]


@pytest.mark.parametrize(("lost", "named"), [(slice(0, 1), "part-0001.duckdb"), (slice(1, 3), "part-0002-0003.duckdb")])
def test_a_copy_that_missed_some_parts_says_so(store, caplog, lost, named):
    run = store.find("desk")
    for part in run.parts()[lost]:
        part.unlink()
    with Reader([run]) as reader:
        reader.refresh()
        reader.refresh()
        assert 0 < len(reader.sql(REASONS)) < len(ROWS[:-3]) and reader.partly_read() == {run.id}
    assert caplog.text.count(f"{named}: it is missing") == 1
