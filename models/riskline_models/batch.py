"""Score a file of any size to another file, a chunk at a time."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskline_models.cells import Flag
from riskline_models.encoding import Encoded, Encoder, Finding
from riskline_models.errors import TableError
from riskline_models.model import BANDS, Model
from riskline_models.numeric import Floats, Integers
from riskline_models.reasons import describe_reason, reasons_for
from riskline_models.schema import Field
from riskline_models.spelling import read_day, read_number
from riskline_models.tables.layout import copies_of
from riskline_models.tables.options import MAX_BYTES, OutputFormat, ReadOptions
from riskline_models.tables.reading import TableStream, Use
from riskline_models.tables.source import Chunk
from riskline_models.tables.writing import write_chunks

MAX_REFUSED = 0.05
"""The share of refused records above which a batch has failed, unless its caller says otherwise."""
REASONS = 3

_OUTPUTS = ("row", "prediction_id", "probability", "label", "band", "warnings", "error")
_EXPLAINED_ROWS = 2_000
_SENT = ("given", "values", "flags", "worst", "as_of", "texts")
"""What scoring needs of `Encoded`. Record ids stay on this machine."""

OnChunk = Callable[[Encoded, Floats], Sequence[str | None] | None]
_Estimate = tuple[Floats, list[pl.Series]]


@dataclass
class Summary:
    rows: int = 0
    refused: int = 0
    warned: int = 0
    """Records that were scored with a warning."""
    refusals: dict[str, int] = field(default_factory=dict)
    """By field, commonest first. A record can be refused for several."""
    notes: list[str] = field(default_factory=list)
    """How the file was read."""

    def failure(self, max_refused: float = MAX_REFUSED) -> str | None:
        """Say why the batch has failed, if it has."""
        if self.refused / self.rows <= max_refused:
            return None
        fields = ", ".join(f"{name} ({count:,})" for name, count in [*self.refusals.items()][:10])
        return (
            f"{self.refused:,} of {self.rows:,} records were refused, which is more than "
            f"{max_refused * 100:g}%. By field: {fields}. The result's error column says why."
        )


class _Partition(NamedTuple):
    encoded: Encoded
    ids: pl.Series
    reached: float
    """The share of the file that is done with this one."""


def score_file(
    model: Model,
    source: Path,
    out: Path,
    *,
    format: OutputFormat = "csv",
    options: ReadOptions | None = None,
    explain: bool = False,
    allow_missing: bool = False,
    as_of: date | None = None,
    encoder: Encoder | None = None,
    on_chunk: OnChunk | None = None,
    progress: Callable[[float], None] | None = None,
    max_bytes: int = MAX_BYTES,
) -> Summary:
    """Write a row for each record, in input order. A refused record has an error and no score.

    `on_chunk` gets each chunk with its probabilities, NaN where refused, and may return their
    prediction ids. `progress` gets the share that is done. Partitions are scored through joblib,
    so `joblib.parallel_config` can spread them.
    """
    encoder = encoder or model.encoder
    today = datetime.now(UTC).date()  # One date, even for a run that passes midnight.
    stream, summary = TableStream(source, options, max_bytes=max_bytes), Summary()
    columns = _Columns(encoder)

    def partitions(chunks: Iterator[tuple[Chunk, float]]) -> Iterator[_Partition]:
        done = 0.0
        for chunk, share in chunks:
            height, merged = len(chunk.rows), columns.merge(chunk)
            step = _EXPLAINED_ROWS if explain else height
            for start in range(0, height, step):
                frame = merged.slice(start, step)
                cells = frame if on_chunk else frame.drop(columns.id_name, strict=False)
                encoded = encoder.encode_frame(
                    cells, allow_missing=allow_missing, as_of=as_of, today=today
                )
                ids = frame.get_column(columns.id_name, default=chunk.rows.slice(start, step))
                ids = ids.rename(columns.id_heading if columns.id_name in frame else "row")
                reached = done + (share - done) * min(1.0, (start + step) / height)
                yield _Partition(encoded, ids, reached)
            done = share

    def results(coming: Iterator[_Partition]) -> Iterator[pl.DataFrame]:
        for partition, (probabilities, reasons) in _estimates(model, coming, explain):
            _count(partition.encoded, summary)
            yield _result(model, partition, probabilities, reasons, on_chunk)
            if progress:
                progress(partition.reached)

    chunks = ((chunk, stream.source.share) for chunk in stream.chunks(columns.choose))
    with closing(_read_ahead(chunks)) as ahead:
        write_chunks(results(partitions(ahead)), Path(out), format)
    summary.notes = stream.notes
    return summary


def _estimates(
    model: Model, partitions: Iterator[_Partition], explain: bool
) -> Iterator[tuple[_Partition, _Estimate]]:
    """Score a round at a time: joblib would run ahead of a slow writer, and fill the memory."""
    bare = replace(model, report={})

    def arguments(partition: _Partition) -> tuple[Model, dict[str, Any], bool]:
        return bare, {name: getattr(partition.encoded, name) for name in _SENT}, explain

    if (joblib := sys.modules.get("joblib")) is None:  # So it is not configured. It loads slowly.
        yield from ((one, _estimate(*arguments(one))) for one in partitions)
        return
    while batch := list(islice(partitions, joblib.effective_n_jobs(None))):
        calls = (joblib.delayed(_estimate)(*arguments(one)) for one in batch)
        yield from zip(batch, joblib.Parallel(batch_size=1)(calls), strict=True)


def _estimate(model: Model, cells: dict[str, Any], explain: bool) -> _Estimate:
    encoded = Encoded(model.encoder, ids=[], look_alikes={}, **cells)
    if not explain:
        return model.score(encoded), []
    words = [list(map(describe_reason, row)) for row in reasons_for(model, encoded, top=REASONS)]
    lists = pl.Series(values=words, dtype=pl.List(pl.String))
    return model.score(encoded), [
        lists.list.get(place, null_on_oob=True).rename(f"reason_{place + 1}")
        for place in range(REASONS)
    ]


def _read_ahead(items: Iterator[tuple[Chunk, float]]) -> Generator[tuple[Chunk, float], None, None]:
    """Read the next chunk while this one is scored."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


class _Columns:
    """Which of a file's columns the model uses."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._sources: dict[str, list[str]] = {}
        self.id_name = encoder.schema.id_column or "id"

    @property
    def id_heading(self) -> str:
        """The file's own name for its ids, by which an import tool matches the result."""
        own = self._sources[self.id_name][0]
        is_taken = own.casefold() in _OUTPUTS or own.casefold().startswith("reason_")
        return own if own[0].isalnum() and not is_taken else "id"

    def choose(self, names: list[str]) -> dict[str, Use]:
        schema = self._encoder.schema
        sources, _ = self._encoder.match(tuple(names))
        free = set(names).difference(*sources.values())
        self._sources = {
            name: [*keys, *(copy for key in keys for copy in copies_of(key, free))]
            for name, keys in sources.items()
        }
        uses: dict[str, Use | None] = dict.fromkeys(schema.as_of_names, "value")
        uses |= {spec.name: _use(spec) for spec in schema.fields}
        return {
            key: use
            for name, keys in self._sources.items()
            if (use := uses.get(name))
            for key in keys
        }

    def merge(self, chunk: Chunk) -> pl.DataFrame:
        """Give each field one column under its own name, and make the ids text."""
        frame, columns = chunk.frame, {}
        for name, (first, *others) in self._sources.items():
            column = frame[first]
            if name == self.id_name:
                column, others = _as_id(column), []
            for other in others:
                texts, more = _as_id(column), _as_id(frame[other])
                if (differs := texts != more).any():
                    raise TableError(
                        f'The columns "{first}" and "{other}" both stand for {name}, and differ in '
                        f"row {chunk.rows.filter(differs)[0]:,}: remove or rename one."
                    )
                column = texts.fill_null(more)
            columns[name] = column
        used = {key for keys in self._sources.values() for key in keys}
        # The rest are kept for the hint that one of them is a misspelt field.
        return pl.DataFrame({key: frame[key] for key in frame.columns if key not in used} | columns)


def _use(spec: Field) -> Use | None:
    if spec.type != "level":
        return "percent" if spec.is_percent else "value"
    # Training respelt "1,5" or "$10" only if it found numbers or dates in the column.
    is_respelt = any(read_number(name) is not None or read_day(name) for name in spec.levels)
    return "level" if is_respelt else None


def _as_id(column: pl.Series) -> pl.Series:
    """A stored 12.0 is the id 12: whole numbers become floats wherever one is missing."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _count(encoded: Encoded, summary: Summary) -> None:
    summary.rows += len(encoded.flags)
    if encoded.worst:
        flags = encoded.flags[_flagged(encoded)]
        errors = flags >= Flag.ABSENT
        refused = int(errors.any(axis=1).sum())
        summary.refused += refused
        summary.warned += len(flags) - refused
        counts = zip(encoded.encoder.schema.names, errors.sum(axis=0).tolist(), strict=True)
        summary.refusals = dict((Counter(summary.refusals) + Counter(dict(counts))).most_common())


def _flagged(encoded: Encoded) -> Integers:
    return np.flatnonzero(encoded.flags.any(axis=1))


def _result(
    model: Model,
    partition: _Partition,
    probabilities: Floats,
    reasons: list[pl.Series],
    on_chunk: OnChunk | None,
) -> pl.DataFrame:
    encoded, columns = partition.encoded, [partition.ids]
    if on_chunk and (logged := on_chunk(encoded, probabilities)) is not None:
        columns.append(pl.Series("prediction_id", logged, pl.String))
    probability, cuts = pl.Series("probability", probabilities, nan_to_null=True), model.cuts
    band = (probability >= cuts.medium).cast(pl.UInt8) + (probability >= cuts.high).cast(pl.UInt8)
    columns += [
        probability,
        (probability >= cuts.threshold).rename("label"),
        pl.Series("band", BANDS).gather(band),
    ]
    return pl.DataFrame([*columns, *reasons, *_findings(encoded)])


def _findings(encoded: Encoded) -> list[pl.Series]:
    """Return the warnings and the errors. Records with the same flags share their words."""
    rows = _flagged(encoded) if encoded.worst else np.empty(0, np.intp)
    patterns = encoded.flags[rows].view(f"V{encoded.flags.shape[1]}").ravel()
    _, firsts, kinds = np.unique(patterns, return_index=True, return_inverse=True)
    found = [encoded.findings(row) for row in rows[firsts].tolist()]
    choice = np.full(len(encoded.flags), len(found))
    choice[rows] = kinds
    # A warning says how a record was scored, so a refused one has none.
    warnings = [[] if errors else warnings for warnings, errors in found]
    errors = [errors for _, errors in found]
    return [_words("warnings", warnings).gather(choice), _words("error", errors).gather(choice)]


def _words(name: str, findings: list[list[Finding]]) -> pl.Series:
    texts = [" | ".join(finding.detail for finding in row) or None for row in findings]
    return pl.Series(name, [*texts, None], pl.String)
