"""Like requests that arrive together are scored and logged at once, for about the cost of one."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, TypeVar

from riskline.predictions.inbox import InboxWriter

_Result = TypeVar("_Result")

FEW_RECORDS = 32
_PATIENCE_SECONDS = 0.005
"""A stalled disk must not make groups large, since one bad record has all scored again."""
_QUIET_TURNS = 6
"""Of the event loop, each a few microseconds."""


class Groups(Generic[_Result]):
    """`finish` gets a group's records, and then the arguments of the first that joined."""

    def __init__(self, log: InboxWriter, finish: Callable[..., Awaitable[_Result]]) -> None:
        self._log, self._finish = log, finish
        self._open: dict[Hashable, tuple[list[Any], asyncio.Task[_Result]]] = {}
        self._was_busy = False

    def join(self, key: Hashable, record: Any, *arguments: Any) -> tuple[Awaitable[_Result], int]:
        """Return the group's result, and the record's row in it."""
        group = self._open.get(key)
        if group is None or group[1].cancelled():
            records: list[Any] = []
            group = self._open[key] = (
                records,
                asyncio.create_task(self._run(key, records, arguments)),
            )
        records, result = group
        records.append(record)
        return result, len(records) - 1

    async def _run(self, key: Hashable, records: list[Any], arguments: tuple[Any, ...]) -> _Result:
        await self._gather(records)
        del self._open[key]
        return await self._finish(records, *arguments)

    async def _gather(self, records: list[Any]) -> None:
        """Under load, wait until records stop coming: a group and its commit cost five requests."""
        if commit := self._log.last_under_way():
            # Ours would wait for that commit anyway, and its clients may then join this group.
            await asyncio.wait([commit.ended], timeout=_PATIENCE_SECONDS)
            self._was_busy = True
        quiet_turns = 0 if self._was_busy else _QUIET_TURNS
        while quiet_turns < _QUIET_TURNS and (count := len(records)) < FEW_RECORDS:
            await asyncio.sleep(0)
            quiet_turns = quiet_turns + 1 if len(records) == count else 0
        self._was_busy = len(records) > 1
