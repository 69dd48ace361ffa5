"""These fail when Textual changes a private name that the app relies on."""

import asyncio

import pytest
import textual.screen
from textual.app import App

from finsoc_tui.app.textual_compat import ErrorKeepingApp, set_frame_rate


class Failing(ErrorKeepingApp):
    def on_mount(self):
        key = "-".join(["sk", "dummy"])
        raise ValueError(len(key))


class FailingWorker(ErrorKeepingApp):
    def on_mount(self):
        self.run_worker(self.fail())

    async def fail(self):
        raise ValueError(8)


@pytest.mark.parametrize("kind", [Failing, FailingWorker])
def test_an_unhandled_error_is_kept_and_no_variable_is_printed(kind, capfd):
    app = kind()
    app.run(headless=True)
    assert repr(getattr(app.error, "error", app.error)) == "ValueError(8)"
    assert app.return_code == 1 and app._exception is not None
    assert capfd.readouterr() == ("", "")


def test_the_frame_rate_reaches_a_screen(monkeypatch):
    monkeypatch.setattr(textual.screen, "UPDATE_PERIOD", textual.screen.UPDATE_PERIOD)
    set_frame_rate(125)

    async def period():
        async with App().run_test() as pilot:
            return pilot.app.screen._update_timer._interval

    assert asyncio.run(period()) == 1 / 125
