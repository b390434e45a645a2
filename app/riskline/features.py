"""How features join in: by file names and hooks, so that adding one changes no other.

A feature is a package of `riskline` that may hold

- `tables.py`: its tables
- `endpoints.py`: `router`, its routes
- `tasks.py`: its kinds of job (`jobs.running.task`)
- `hooks.py`: its listeners to other features' hooks, and its chores for the worker
"""

import importlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Generic, ParamSpec

_Arguments = ParamSpec("_Arguments")


@cache
def import_features(file_name: str) -> list[ModuleType]:
    root = Path(__file__).parent
    found = sorted(root.glob(f"*/**/{file_name}.py"))
    names = (".".join(path.relative_to(root.parent).with_suffix("").parts) for path in found)
    return [importlib.import_module(name) for name in names]


class Hook(Generic[_Arguments]):
    """Lets a feature call the features built on it without importing them."""

    def __init__(self) -> None:
        self._listeners: list[Callable[_Arguments, None]] = []

    def listen(self, listener: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
        self._listeners.append(listener)
        return listener

    def fire(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        import_features("hooks")  # Not sooner, so that the API starts without them.
        for listener in self._listeners:
            listener(*args, **kwargs)
