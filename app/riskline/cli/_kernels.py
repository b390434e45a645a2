import os


def cache_kernels_in_home() -> None:
    """Where the install is read-only, keep compiled kernels in the home folder.

    Numba reads these variables when it is imported, so call this first.
    """
    from riskline.settings import read_settings

    if "NUMBA_CACHE_DIR" not in os.environ:
        os.environ["NUMBA_CACHE_DIR"] = str(read_settings().home.expanduser().resolve() / "cache")
        os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = "InTreeCacheLocator,UserProvidedCacheLocator"
