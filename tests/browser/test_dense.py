"""A layer with more marks than pixels shows the right mark at each pixel, at each step."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from phisim.views import palette
from phisim.views.scene import FOREVER, Scene
from phisim.views.view import View

pytestmark = pytest.mark.browser
COLUMNS, ROWS, STEPS, COUNT = 240, 12, 500, 4000


def test_each_pixel_has_the_colour_of_the_last_mark_that_is_shown_there(opened):
    rng = np.random.default_rng(0)
    x, y, h, color = rng.integers([0, 0, 1, 0], [COLUMNS, ROWS, 5, 8], (COUNT, 4)).T
    start = np.sort(rng.integers(0, STEPS, COUNT))
    stop = np.where(rng.random(COUNT) < 0.01, FOREVER, start + rng.integers(1, 100, COUNT))
    scene = Scene("Test", "title", "summary", 300, steps=STEPS)
    panel = scene.panel((0, 0, 960, 300), (0, COLUMNS), (0, ROWS))
    panel.marks("box", x, y, 1, h, color, start=start, stop=stop)
    player = opened(View([scene]))

    colors = np.array([list(bytes.fromhex(each[1:])) for each in palette.THEMES["light"]])
    for step in (250, 0, STEPS - 1):
        expected = np.full((ROWS, COLUMNS), palette.PAPER)
        for i in np.flatnonzero((start <= step) & (step < stop)):
            expected[y[i] : y[i] + h[i], x[i]] = color[i]
        png = base64.b64decode(player.set(".phisim-slider", step).pixels.partition(",")[2])
        image = Image.open(io.BytesIO(png)).convert("RGB")
        middles = image.resize((COLUMNS, ROWS), Image.Resampling.NEAREST)
        np.testing.assert_array_equal(middles, colors[expected])
