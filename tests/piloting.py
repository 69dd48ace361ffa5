"""Driving the app with real keys, and reading what it shows."""

import asyncio
import time
from contextlib import asynccontextmanager

from finsoc_tui.app.application import FinsocApp

PATIENCE = 20  # seconds
WIDE, SMALL = (160, 48), (80, 24)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return self.app.screen

    @property
    def strips(self):
        return self.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    async def until(self, ready, what=""):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if ready():
                return
            await asyncio.sleep(0.02)
        raise AssertionError(f"{what or ready} never came:\n{self.text}")

    async def sees(self, *texts):
        await self.until(lambda: (shown := self.text) and all(text in shown for text in texts), repr(texts))

    async def press(self, *keys, then=None):
        await self.pilot.press(*keys)
        if then:
            await self.sees(*([then] if isinstance(then, str) else then))

    async def fill(self, **values):
        for name, value in values.items():
            self.screen.fields[name].value = value
        await self.pilot.pause()


@asynccontextmanager
async def using(store, first, size=SMALL, then=None):
    app = FinsocApp(store, first)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            user = User(pilot)
            await user.press(then=then)
            yield user
    finally:
        app.jobs.stop_all()
