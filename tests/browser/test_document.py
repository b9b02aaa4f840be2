"""What views/document.py packs is what the player unpacks."""

import json

import numpy as np
import pytest

from phisim.views import document
from phisim.views import page as pages
from phisim.views.scene import FOREVER, Scene
from phisim.views.text import Text, Via

pytestmark = pytest.mark.browser


def columns(count):
    rng = np.random.default_rng(count)
    sizes = rng.integers(1, 2**10, count)
    yield from (rng.integers(low, high, count) for low, high in [(0, 2), (-9, 9), (0, 2**16)])
    yield from (rng.integers(-1, 2**bits, count) for bits in (15, 31, 32, 50))
    yield from (256 * sizes, sizes.cumsum(), 2**40 + 256 * (sizes - 512).cumsum())
    yield from (np.arange(count) + 0.5, 7 - 3 * np.arange(count), np.full(count, 5))
    yield from (
        np.where(sizes > 99, sizes, FOREVER),
        sizes > 99,
        sizes.astype("uint16"),
        sizes / -2,
    )
    yield from (rng.normal(size=count).astype(kind) for kind in ("float32", "float64"))
    # Straight pieces, three bytes, and the ends of each type's range.
    yield from (np.arange(count) // 7000 * 2**33, np.abs(np.arange(count) - 70) / 2)
    yield from (rng.integers(0, 2**24, count), rng.choice([-(2**31), 2**31], count))
    yield from (rng.choice([1 - 2**30, 2**30 - 1], count), rng.choice([-(2**60), 3], count))
    yield from (range(5, 5 - 3 * count, -3), range(0, 2**31 * count, 2**31))
    yield Via(Via(np.array([0.1, 7]), sizes % 2), rng.integers(-1, count, count))


@pytest.mark.parametrize("count", [3, 101, 20_001])
def test_every_kind_of_column_arrives_exactly(page, count):
    scenes = [Scene("Test", "title", "summary", 100, steps=count) for _ in columns(count)]
    for scene, column in zip(scenes, columns(count), strict=True):
        scene.focus, scene.captions = column, Text("{n}", n=column)
    reader = """import { unpack } from "./document.js";
window.read = async (bytes, count) => {
  const { scenes, column, scene } = await unpack(Uint8Array.from(bytes));
  const whole = (each) => (each.length ? [...each] : Array(count).fill(each));
  const itemByItem = ({ valueAt }) => Array.from({ length: count }, (_, i) => valueAt(i));
  return JSON.stringify([
    scenes.map(({ focus }) => whole(column(focus))),
    scenes.map(({ number }) => itemByItem(scene(number).captions.columns.n)),
  ]);
};"""
    page.add_script_tag(content=pages.script(reader), type="module")
    page.wait_for_function("() => window.read")
    found = page.evaluate("(all) => read(...all)", [list(document.pack(scenes)), count])
    expected = [[column[i] for i in range(count)] for column in columns(count)]
    assert json.loads(found, parse_int=float) == [expected, expected]
