"""How both host back ends add up a block's squares, so that they agree to the last bit.

Element i of the block is added to lane i % LANES, in float64, and the lanes are then added from
first to last. There are three such sums, for huge, ordinary and tiny values. The huge are divided
by SCALE and the tiny multiplied, so that no square overflows or vanishes.
"""

import math

LANES = 512
HUGE, TINY, SCALE = 1e140, 1e-140, 2.0**600


def norm_from(huge: float, ordinary: float, tiny: float) -> float:
    if huge:
        return math.sqrt(huge + ordinary / SCALE / SCALE) * SCALE
    if ordinary:
        return math.sqrt(ordinary + tiny / SCALE / SCALE)
    return math.sqrt(tiny) / SCALE
