import sys
from importlib.metadata import version
from pathlib import Path


def compiled_mark() -> Path:
    """Return a file that lives and dies with Numba's cache, wherever that is."""
    from riskline_models.numeric import kernel

    cache = Path(kernel(compiled_mark).stats.cache_path)  # type: ignore[attr-defined]
    return (
        cache / f"compiled-{version('riskline')}-{version('numba')}-{sys.implementation.cache_tag}"
    )
