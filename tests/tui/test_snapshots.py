"""The main screens as text. After a deliberate change, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import asyncio
import os
import re
from pathlib import Path

import pytest

from piloting import journey
from scenarios import write_scenario

pytestmark = pytest.mark.usefixtures("files")


def prepare():
    """The scenario uses no optimizer, so the scores are the same on every machine."""
    path = Path(write_scenario("[[expect]]\nmethod = 'RRF'\nat_least = 0.1\n"))
    path.write_text(
        re.sub(r"\[methods.DE\].*?= 60", "[methods.RRF]\nfusion = 'rrf'", path.read_text(), flags=re.DOTALL)
    )


async def matches(user, name, *texts):
    await user.sees(*texts)
    path = Path(__file__).with_name("snapshots") / f"{name}-{user.app.size.width}.txt"
    for _ in range(10 if os.environ.get("UPDATE_SNAPSHOTS") else 200):
        await asyncio.sleep(0.05)
        # The file browser's root is the test's own folder.
        screen = re.sub(r"▾ test_\S* *", lambda match: "▾".ljust(len(match[0])), user.screen)
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text(screen, encoding="utf-8")
        elif screen == path.read_text(encoding="utf-8"):
            return
    assert screen == path.read_text(encoding="utf-8")


async def tour(user):
    await matches(user, "home", "6 trials")
    await user.press("n")
    await user.sees("qrels.txt")
    await user.press("down", "a", "down", "down", "enter")
    await matches(user, "new-study", "Picked: 5 files")
    await user.press("escape", "y")
    await user.sees("Home")
    await user.press("e")
    await matches(user, "editor", "✓ 6 trials")
    await user.press("ctrl+r")
    await matches(user, "results", "Weights of")
    await user.press("?")
    await matches(user, "help", "What this is")


test_at_80_by_24 = journey(prepare)(tour)
test_at_200_by_50 = journey(prepare, (200, 50))(tour)
