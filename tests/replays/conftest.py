"""Fixtures that the tests of importing share."""

import pytest

from finsoc_replays import Store
from finsoc_replays.logs.importing import import_log
from logs_made import as_csv, stored, team_rows


@pytest.fixture
def imported(tmp_path, store):
    def run(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return import_log(tmp_path / name, store, **options)

    return run


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "log.csv").write_text(as_csv(team_rows()))
    return stored(Store(folder), import_log(folder / "log.csv", Store(folder)).run)
