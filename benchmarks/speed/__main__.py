"""Run the named measurements, or all, and write their rows into docs/performance.md."""

import re
import sys
from pathlib import Path

from benchmarks.speed import offline, routes, serving, size
from benchmarks.speed.rig import Row

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
MEASUREMENTS = {
    measure.__name__: measure
    for measure in (
        serving.single_records,
        serving.large_requests,
        serving.other_tables,
        serving.mlserver,
        serving.floors,
        serving.postgres,
        offline.auto_blend,
        offline.million_rows,
        offline.training_growth,
        routes.other_routes,
        routes.training_jobs,
        size.starting,
        size.first_start,
        size.many_models,
        size.full_log,
        size.soak,
    )
}
_TABLE = re.compile(r"(\| Work \| Riskline .*\n\|[-|: ]+\n)((?:\|.*\n)*)")


def _line(name: str, row: Row) -> str:
    ratio = "" if row.ratio is None else f"{row.ratio:.{1 if row.ratio >= 2 else 2}f}x"
    return f"| {row.work} | {row.ours} | {row.beside} | {ratio} | `{name}` |\n"


def _write(name: str, lines: list[str]) -> None:
    def rewrite(table: re.Match[str]) -> str:
        kept = [line for line in table[2].splitlines(keepends=True) if _name_in(line) != name]
        order = list(MEASUREMENTS)
        return table[1] + "".join(
            sorted(kept + lines, key=lambda line: order.index(_name_in(line)))
        )

    PAGE.write_text(_TABLE.sub(rewrite, PAGE.read_text(), count=1))


def _name_in(line: str) -> str:
    return line.rsplit("`", 2)[1]


def main(names: list[str]) -> None:
    if unknown := set(names) - set(MEASUREMENTS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(MEASUREMENTS)}.")
    for name in names or MEASUREMENTS:
        lines = []
        for row in MEASUREMENTS[name]():
            lines.append(_line(name, row))
            print(lines[-1], end="", flush=True)
        _write(name, lines)


main(sys.argv[1:])
