"""Regenerate the manual's pictures from the real app.

python scripts/pictures.py                  docs/images, with the README's animation
python scripts/pictures.py --every FOLDER   every screen of every world, at both sizes and in both themes
"""

import argparse
import asyncio
import contextlib
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from textual.pilot import Pilot

from finsoc_engine.worlds import WORLDS
from finsoc_replays import Catalogue, Job, Run, Store
from finsoc_replays.demo.acts import ACTS, DemoRuns
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.navigation import run_screen
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.home import HomeScreen

WIDE, TALL = 12, 23  # pixels of a cell, at which the font's box lines join
BRAILLE_BITS = ((0, 3), (1, 4), (2, 5), (6, 7))


@cache
def font(bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", f"DejaVuSansMono{'-Bold' * bold}.ttf"), 20)


def draw_glyph(canvas: ImageDraw.ImageDraw, x: int, y: int, glyph: str, colour: tuple[int, ...], bold: bool) -> None:
    """The font has no braille, and leaves gaps between its blocks."""
    if "\u2800" <= glyph <= "\u28ff":
        for row, column in product(range(4), range(2)):
            if ord(glyph) >> BRAILLE_BITS[row][column] & 1:
                left, top = x + 1 + 6 * column, y + 1 + round(row * TALL / 4)
                canvas.rounded_rectangle((left, top, left + 3, top + 3), 1, colour)
    elif "▁" <= glyph <= "█":
        canvas.rectangle((x, y + TALL - TALL * (ord(glyph) - 0x2580) // 8, x + WIDE - 1, y + TALL - 1), colour)
    elif glyph != " ":
        canvas.text((x, y + 18), glyph, colour, font(bold), "ls")


def picture(app: FinsocApp) -> Image.Image:
    ground = app.current_theme.background
    image = Image.new("RGB", ((app.size.width + 2) * WIDE, (app.size.height + 1) * TALL), ground)
    canvas = ImageDraw.Draw(image)
    for row, strip in enumerate(app.screen._compositor.render_strips()):
        x, y = WIDE, row * TALL + TALL // 2
        for text, style, _ in strip:
            if style and style.bgcolor:
                canvas.rectangle((x, y, x + cell_len(text) * WIDE, y + TALL - 1), tuple(style.bgcolor.get_truecolor()))
            for glyph in text:
                if style and style.color:
                    draw_glyph(canvas, x, y, glyph, tuple(style.color.get_truecolor()), bool(style.bold))
                x += cell_len(glyph) * WIDE
    return image


def save(app: FinsocApp, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(app).quantize(200, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)


async def settle(pilot: Pilot[None]) -> None:
    await pilot.pause(0.1)
    while getattr(pilot.app.screen, "working", False) or any(
        not worker.is_finished and worker.group != "poll" for worker in pilot.app.workers
    ):
        await pilot.pause(0.1)
    await pilot.pause(0.1)


async def tour(store: Store, first: BaseScreen, size: tuple[int, int], steps: str, name: Callable[[str], Path]) -> None:
    """`steps` are keys to press, and `>NAME` wherever a picture is due."""
    app = FinsocApp(store, first)
    async with app.run_test(size=size) as pilot:
        for step in steps.split():
            await settle(pilot)
            if step.startswith(">"):
                save(app, name(step[1:]))
            else:
                await pilot.press(step)
    app.jobs.stop_all()


def played(store: Store, scenario: str, **changes: object) -> Run:
    return Job(Catalogue(built_in_only=True).get(scenario, changes), store).play()


def paused(run: Run, turn: int = 1) -> BaseScreen:
    return EpisodeScreen(run, 0, Playhead(turn, playing=False))


async def animate(store: Store, demo: DemoRuns, path: Path) -> None:
    """Write the README's animation. In `steps`, a number takes a frame that stays for so many milliseconds."""
    team, bank = demo.of(ACTS[1]), demo.of(ACTS[-1])
    scenes = (
        (run_screen(team), "g 8 2 enter 1000 g 9 6 enter 1000 end 3200"),
        (paused(bank, 8), "1500 o 2800 t 2400 down down 1400 up up right right right 1400 up 2000"),
    )
    frames, durations = [], []
    for first, steps in scenes:
        app = FinsocApp(store, first)
        async with app.run_test(size=(124, 36)) as pilot:
            for step in steps.split():
                await settle(pilot)
                if len(step) > 1 and step.isdigit():
                    frames.append(picture(app))
                    durations.append(int(step))
                else:
                    await pilot.press(step)
    # With one palette for all, a frame stores only what has changed.
    sheet = Image.fromarray(np.vstack(frames)).quantize(64, Image.Quantize.FASTOCTREE)
    first_frame, *rest = (frame.quantize(palette=sheet, dither=Image.Dither.NONE) for frame in frames)
    first_frame.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


async def manual(store: Store, folder: Path) -> None:
    demo = DemoRuns(store)
    market, bank, spooked = demo.of(ACTS[0]), played(store, "bank-run", episodes=1, seed=125), demo.of(ACTS[-1])
    simulation = played(store, "society")
    many = played(store, "bank-run")
    for first, size, steps in (
        (paused(bank, 9), (160, 46), ">episode home right right right right f down 5 0 percent_sign enter end >fork"),
        (paused(spooked), (160, 46), "t >threshold"),
        (paused(market, 70), (160, 46), ">market"),
        (paused(simulation, 12), (160, 46), ">society"),
        (run_screen(many), (130, 35), "home ] ] ] >wall"),
        (run_screen(demo.of(ACTS[1])), (160, 46), ">board"),
        (HomeScreen(), (130, 35), "down down >home"),
    ):
        await tour(store, first, size, steps, lambda name: folder / f"{name}.png")
    await animate(store, demo, folder / "demo.gif")


async def every(store: Store, folder: Path) -> None:
    steps = (
        ">home enter >opened escape e >episodes enter g 3 enter >episode ? >help escape enter >decision escape "
        "w >account escape / a >search escape r >results escape f >fork escape c enter 1 enter >compare "
        "escape u >audit"
    )
    for world in WORLDS.names():
        run = played(store, world, episodes=8)
        for size, theme in product(((80, 24), (160, 48)), ("", "T")):
            stem = f"{world}-{size[0]}-{'light' if theme else 'dark'}"
            keys = f"{theme} {steps}"
            await tour(store, HomeScreen(), size, keys, lambda name, stem=stem: folder / f"{stem}-{name}.png")
        store.delete(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--every", type=Path, metavar="FOLDER")
    chosen = parser.parse_args().every
    folder = (chosen or Path(__file__).parents[1] / "docs" / "images").resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        asyncio.run((every if chosen else manual)(Store("finsoc-runs"), folder))


if __name__ == "__main__":
    main()
