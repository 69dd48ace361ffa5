"""Whatever users can wait for has a benchmark. Nothing is timed here."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest
from textual.screen import Screen
from typer.main import get_command

import finsoc
import finsoc_engine
import finsoc_replays
import finsoc_tui.app
from finsoc_tui import commands

ROOT = Path(__file__).parents[1]
# Users subclass or catch these.
NOT_CALLED = (Exception, finsoc.World, finsoc.Mechanism, finsoc.Policy, finsoc.Detector, finsoc.Importer)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.{name}")


def modules_of(package):
    return [import_module(one.name) for one in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]


def test_every_command_has_a_benchmark(bench):
    def names(group):
        for name, command in group.commands.items():
            yield from (f"{name} {inner}" for inner in names(command)) if hasattr(command, "commands") else [name]

    modules_of(commands)
    assert {command.name for command in bench("bench_commands").COMMANDS} == set(names(get_command(commands.app)))


def test_every_screen_has_a_benchmark(bench):
    screens = {
        name: kind
        for module in modules_of(finsoc_tui.app)
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Screen) and kind.__module__ == module.__name__
    }
    timed = [screens[name] for screen in bench("bench_screens").SCREENS for name in screen.classes.split()]
    assert [name for name, kind in screens.items() if not any(issubclass(one, kind) for one in timed)] == []


def test_every_public_call_has_a_benchmark(bench):
    """Public are the exported names, and those of their methods that the manual shows."""
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("python.md", "live.md", "reference/live.md"))
    public = set()
    for package in (finsoc, finsoc_engine, finsoc_replays):
        for name in package.__all__:
            kind = getattr(package, name)
            if not (inspect.isclass(kind) and issubclass(kind, NOT_CALLED)):
                methods = [method for method, _ in inspect.getmembers(kind, inspect.isroutine)]
                public |= {name, *(f"{name}.{method}" for method in methods if re.search(rf"[`.]{method}\(", manual))}
    assert {name for call in bench("bench_python").CALLS for name in call.names.split()} == public


def test_rewriting_the_page_changes_only_the_tables(bench):
    main = bench("__main__")
    page = main.PAGE.read_text()
    for name in ("headlines", "gaps"):
        page = main.rewritten(page, name, f"| {name} |")
        assert f"<!-- {name} -->\n\n| {name} |\n\n<!-- end -->" in page
    tables = re.compile(r"(?s)<!-- \w+ -->.*?<!-- end -->")
    assert tables.split(page) == tables.split(main.PAGE.read_text())


def test_a_failing_row_is_reported_and_the_others_are_kept(bench):
    results, gaps = bench("results"), bench("gaps")

    def half():
        yield results.Result("first", 1, "s", "peer", 4, headline=True)
        raise TimeoutError("never showed")

    rows = [*results.attempt("half", half), *results.attempt("last", results.Result, "last", 2, "s")]
    assert [row.cells()[:2] for row in rows] == [
        ("first", "1 s"),
        ("half", "**failed**: TimeoutError('never showed')"),
        ("last", "2 s"),
    ]
    assert gaps.ranking(rows).splitlines()[2:] == ["| **failed** |  | half |"]
    assert gaps.headlines(rows).splitlines()[2:] == ["| first | 1 s | peer: 4 | 0.25× |"]


def test_gaps_are_ranked_worst_first(bench):
    results, cost = bench("results"), bench("harness").Cost
    rows = [
        results.Result("met", 1, "s", most=2),
        results.Result("near", 3, "s", target="2 s", most=2),
        results.Result("far", 10, "a second", target="40", least=40),
        results.Timing("linear", "rows", [cost(1), cost(10)], "peer", [4, 40]),
        results.Timing("square", "rows", [cost(0.05), cost(5)], "peer", [1, 1]),
        results.Timing("unnoticed", "rows", [cost(1e-6), cost(1e-3)], "peer", [1e-9, 1e-9]),
    ]
    assert bench("gaps").ranking(rows).splitlines()[2:] == [
        "| target missed by | 4× | far: 10 a second, for a target of 40 |",
        "| target missed by | 1.5× | near: 3 s, for a target of 2 s |",
        "| time against the peer | 5× | square, rows |",
        "| growth in time | 100× | square, rows |",
        "| growth in time | 10× | linear, rows |",
        "| longest wait | 10 s | linear, rows |",
        "| longest wait | 5 s | square, rows |",
    ]
