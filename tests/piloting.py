"""Driving the terminal UI as a user does: by keys, clicks, and what is on the screen."""

import asyncio
import time
from pathlib import Path
from xml.etree import ElementTree

from metafuse.components.registry import Registry
from metafuse.tui.app import MetafuseApp
from metafuse.tui.editor import Field

_CELL_WIDTH = 12.2


class User:
    def __init__(self, pilot):
        self.app, self.press, self.click = pilot.app, pilot.press, pilot.click

    @property
    def screen(self):
        lines = {}
        for text in ElementTree.fromstring(self.app.export_screenshot()).iterfind(".//{*}g/{*}text"):
            line = lines.get(text.get("y"), "")
            lines[text.get("y")] = line.ljust(round(float(text.get("x")) / _CELL_WIDTH)) + (text.text or "").strip("\n")
        return "".join(line.replace("\xa0", " ").rstrip() + "\n" for line in lines.values())

    async def sees(self, *texts, without=None):
        deadline = time.monotonic() + 90
        while True:
            await asyncio.sleep(0.05)
            screen = self.screen
            if all(text in screen for text in texts) and not (without and without in screen):
                return screen
            assert time.monotonic() < deadline, f"{texts} did not appear on:\n{screen}"

    def field(self, name):
        return next(field for field in self.app.screen.query(Field) if field.name == name)


def journey(prepare=lambda: None, size=(80, 24)):
    """Turns `async def test(user)` into a plain test. A guess.py that `prepare` writes is loaded as a plugin."""

    def decorate(steps):
        async def drive():
            app = MetafuseApp(Registry(Path().glob("guess.py")), jobs=1)
            async with app.run_test(size=size, notifications=True) as pilot:
                user = User(pilot)
                await user.sees("Shipped")
                await steps(user)

        def test():
            prepare()
            asyncio.run(drive())

        return test

    return decorate
