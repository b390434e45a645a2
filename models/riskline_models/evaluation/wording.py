"""How figures are written in sentences and tables."""

import math


def percent(share: float, *, trim: bool = True) -> str:
    """Write a share so that a small one is never shown as 0%, nor a large one as 100%.

    Tables pass `trim=False` to keep a final zero, so that their figures line up.
    """
    size = abs(100 * share)
    decimals = 1
    if 1e-9 < size < 0.95:
        decimals = 1 - math.floor(math.log10(size))
    elif 1e-9 < 100 - size < 0.1:
        decimals = -math.floor(math.log10(100 - size))
    text = f"{100 * share:z.{decimals}f}"
    return f"{text.rstrip('0').rstrip('.') if trim else text}%"
