"""Run every reproduction, or those named: python -m benchmarks.reproduction [NAME ...]."""

import importlib
import pkgutil
import sys

from benchmarks import reproduction


def main(names: list[str]) -> None:
    modules = pkgutil.iter_modules(reproduction.__path__)
    known = [module.name for module in modules if not module.name.startswith("_")]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"No reproduction is called {unknown[0]}; choose from {', '.join(known)}.")
    for name in names or known:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"{reproduction.__name__}.{name}").main()


if __name__ == "__main__":
    main(sys.argv[1:])
