"""No output replaces a file of the user's, and a failed one changes nothing."""

import errno
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typer

from finsoc_engine import InputError
from finsoc_replays.output import export, figures
from finsoc_replays.output.files import Outputs, drafts
from finsoc_tui import commands
from logs_made import as_csv, team_rows
from model_server import ModelServer
from playing import stored
from processes import started

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices")


def writing(text):
    return lambda draft: draft.write_text(text)


def files():
    """All that lies outside the store."""
    found = [path for path in Path().rglob("*") if path.parts[0] != "store"]
    return {str(path): path.read_bytes() if path.is_file() else None for path in found}


@pytest.fixture(params=["unnamed", "named"])
def outputs(request, store, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(drafts, "_open_unnamed", lambda folder: None)
    return Outputs(store.path, make_folders=True)


@pytest.mark.parametrize("command", ["export", "report"])
def test_an_imported_log_is_not_replaced_by_its_own_output(finsoc, command):
    (log := Path("team.csv")).write_text(text := as_csv(team_rows(4)))
    finsoc("import", log)
    refused = finsoc(command, "latest", "-o", log)
    assert refused.status == 2 and "--overwrite" in refused.err and log.read_text() == text
    assert finsoc(command, "latest", "-o", log, "--overwrite").status == 0 and log.read_text() != text


def test_an_output_is_replaced_until_the_user_edits_it(outputs):
    path = Path("a.txt")
    for text in ("one", "two"):
        outputs.write({path: writing(text)})
    path.write_text("Two")
    with pytest.raises(InputError, match="has changed since finsoc wrote it"):
        outputs.write({path: writing("three")})
    assert files() == {"a.txt": b"Two"}


def test_a_copy_of_an_output_and_an_empty_file_are_the_users(outputs):
    outputs.write({Path("a"): writing("one")})
    for name, text in (("copy", "one"), ("empty", "")):
        Path(name).write_text(text)
        with pytest.raises(InputError, match="no record"):
            outputs.check([Path(name)])


def test_a_file_that_appears_during_the_work_is_kept(outputs):
    with pytest.raises(InputError, match="no record"):
        outputs.write({Path("a"): lambda draft: Path("a").write_text("mine")})
    assert files() == {"a": b"mine"}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt(), ValueError()])
def test_a_failed_write_leaves_everything_as_it_was(outputs, error):
    def failing(draft):
        draft.write_text("half")
        raise error

    outputs.write({Path("a"): writing("old")})
    with pytest.raises(InputError if isinstance(error, OSError) else type(error)):
        outputs.write({Path("a"): writing("new"), Path("new/b"): writing("new"), Path("c"): failing})
    assert files() == {"a": b"old"}
    outputs.check([Path("a")])


@pytest.mark.parametrize("busy", ["a", "b", "c"])
def test_a_failed_rename_undoes_those_before_it(outputs, monkeypatch, busy):
    outputs.write({Path("a"): writing("old"), Path("c"): writing("old")})
    move = drafts.Draft.move_into_place

    def move_unless_busy(draft):
        if draft.target.name == busy:
            raise OSError(errno.EBUSY, "Device or resource busy")
        move(draft)

    monkeypatch.setattr(drafts.Draft, "move_into_place", move_unless_busy)
    paths = [Path("a"), Path("new/deep/b"), Path("c")]
    with pytest.raises(InputError, match="busy"):
        outputs.write(dict.fromkeys(paths, writing("new")))
    assert files() == {"a": b"old", "c": b"old"}
    outputs.check(paths)


@linux
def test_a_killed_writer_leaves_nothing(store):
    Outputs(store.path).write({Path("a"): writing("old")})
    program = (
        "import os, pathlib; from finsoc_replays.output.files import Outputs; P = pathlib.Path; "
        "Outputs(P('store')).write({P('a'): lambda draft: (draft.write_text('half'), os.kill(os.getpid(), 9))})"
    )
    if drafts._open_unnamed(Path()) is None:
        pytest.skip("this file system has no unnamed files")
    with started("-c", program, module=None) as process:
        assert process.wait() == -9
    assert files() == {"a": b"old"}


@linux
def test_a_link_stays_a_link_and_its_file_keeps_its_permissions(store, outputs):
    (real := Path("real")).write_text("mine")
    real.chmod(0o600)
    (link := Path("link")).symlink_to(real)
    with pytest.raises(InputError, match="no record"):
        outputs.write({link: writing("new")})
    Outputs(store.path, overwrite=True).write({link: writing("new")})
    outputs.write({real: writing("newer")})
    assert link.is_symlink() and link.read_text() == "newer" and real.stat().st_mode & 0o777 == 0o600
    (loop := Path("loop")).symlink_to("loop")
    with pytest.raises(InputError, match="symbolic links"):
        outputs.check([loop])


def test_a_store_that_cannot_be_written_still_gives_its_outputs(store, finsoc):
    stored(store, "bank-run", episodes=1)
    (store.path / ".outputs").touch()  # permissions would not stop root
    done = finsoc("export", "latest", "-o", "a.csv")
    assert done.status == 0 and "cannot record" in done.err and Path("a.csv").read_text().startswith("run,")
    assert finsoc("export", "latest", "-o", "a.csv").status == 2


def test_writers_at_once_leave_one_whole_set_of_files(store):
    def write(text):
        Outputs(store.path).write({Path("a"): writing(text), Path("b"): writing(text)})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, map(str, range(24))))
    assert files().keys() == {"a", "b"} and files()["a"] == files()["b"]
    write("again")


@linux
def test_an_export_goes_down_a_pipe_or_after_what_stdout_holds(store):
    run = stored(store, "bank-run", episodes=1)
    export.export(run, Path("file.csv"))
    os.mkfifo(pipe := Path("pipe"))
    sending = threading.Thread(target=export.export, args=(run, pipe))
    sending.start()
    assert pipe.read_text() == Path("file.csv").read_text() and pipe.is_fifo()
    sending.join()
    with Path("log").open("a") as log:
        log.write("before\n")
        log.flush()
        export.export(run, Path(f"/dev/fd/{log.fileno()}"))
    assert Path("log").read_text() == "before\n" + Path("file.csv").read_text()


def test_a_figure_is_not_saved_without_its_numbers(store, finsoc, monkeypatch):
    def full_disk(plot):
        raise OSError(errno.ENOSPC, "No space left on device")

    stored(store, "bank-run", episodes=2)
    monkeypatch.setattr(figures, "_numbers", full_disk)
    failed = finsoc("scorecard", "latest", "--figure", "f.svg")
    assert failed.status == 2 and failed.err.count("\n") == 1 and files() == {}


@pytest.mark.parametrize("taken", ["f.png", "f.csv"])
def test_a_figure_is_refused_before_any_model_is_called(store, finsoc, taken):
    Path(taken).write_text("mine")
    with ModelServer() as server:
        options = ("--model", "openai:m", "--base-url", server.url, "--yes", "--episodes", 2, "--figure", "f.png")
        for command in (("sweep", "bank-run", "--vary", "seed=1,2"), ("reproduce", "fragility"), ("reproduce", "desk")):
            refused = finsoc(*command, *options)
            assert refused.status == 2 and taken in refused.err
        assert not server.seen and not store.runs()


def test_every_command_that_writes_a_file_takes_overwrite(finsoc):
    finsoc("--version")  # loads the commands
    group = typer.main.get_command(commands.app)
    every = [*group.commands.values(), *group.commands["reproduce"].commands.values()]
    options = [{name for option in command.params for name in option.opts} for command in every]
    writers = [names for names in options if names & {"--figure", "--output"}]
    assert len(writers) > 10 and all("--overwrite" in names for names in writers)
