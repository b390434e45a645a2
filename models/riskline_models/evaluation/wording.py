"""How figures are written in sentences and tables."""


def percent(share: float) -> str:
    """Write a share so that a small one is never shown as 0%, nor a large one as 100%."""
    margin = 100 * min(share, 1 - share)
    if margin < 1e-9:
        return f"{abs(share):.0%}"
    decimals = next((places for places in range(1, 8) if margin >= 10.0 ** (1 - places)), 8)
    return f"{100 * share:.{decimals}f}".rstrip("0").rstrip(".") + "%"
