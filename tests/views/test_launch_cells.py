"""How full the launches view draws each block."""

import io

import numpy as np
import pytest
from PIL import Image

import phisim as ps
from phisim.views import palette
from phisim.views.placing import on_page


def filled_pixels(view):
    """For each block, the pixels down the middle of its cell that have its tensor's colour."""
    panel = view.scene.panels[1]
    (cells,) = (layer for layer in panel.layers() if layer.style.kind == "frame")
    image = np.asarray(Image.open(io.BytesIO(view.picture(density=2))).convert("RGB"), int)
    colors = palette.THEMES["light"]
    for k, (x, y, w, h) in enumerate(on_page(panel, cells, np.arange(cells.count))):
        color = list(bytes.fromhex(colors[k % len(palette.TENSOR_COLORS)][1:]))
        line = image[int(2 * (34 + y)) : int(2 * (34 + y + h)) + 1, int(2 * x + w / 2)]
        yield int((np.abs(line - color).max(axis=1) < 25).sum())


@pytest.mark.parametrize(("launches", "least"), [(1, 4), (8, 2), (24, 1)])
def test_a_block_with_any_work_shows_some(launches, least):
    thin = [1, 64, 600] * launches
    # Two more launches keep the ring round the last block away from these.
    plan = ps.plan_launches(thin + [65536] * 6, chunk_size=65536, max_tensors=3)
    assert min(list(filled_pixels(ps.show(plan)))[: len(thin)]) >= least


def test_fuller_blocks_are_drawn_to_scale():
    plan = ps.plan_launches([1, 16384, 32768, 65536, 1], chunk_size=65536)
    sliver, quarter, half, whole, _ = filled_pixels(ps.show(plan))
    assert 0 < sliver < quarter / 2
    assert [quarter, half] == pytest.approx([whole / 4, whole / 2], abs=3)
