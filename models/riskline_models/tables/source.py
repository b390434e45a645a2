"""A file's bytes, unpacked and within the limits, and the raw chunks that formats make of them."""

import codecs
import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, cast

import charset_normalizer
import polars as pl

from riskline_models.errors import LimitError, TableError
from riskline_models.tables.options import MAX_CELL_LENGTH, MAX_COLUMNS, ReadOptions
from riskline_models.tables.signatures import GZIP

BLOCK_BYTES = 6 << 20
CHUNK_CELLS = 1_000_000

_ENCODINGS = {"utf_16": "UTF-16", "utf_8": "UTF-8", "cp1252": "Windows-1252"}
_NOT_TEXT = "The file is not all UTF-8, all UTF-16 or all Windows-1252 text: save it as UTF-8."
# A table with more cells than its file has bytes is nearly all gaps, and only fills memory.
_SPARSE_CELLS = 10_000_000


class Chunk(NamedTuple):
    frame: pl.DataFrame
    rows: pl.Series
    """Where each record is in the file: its row in a sheet or CSV, else its number from 1."""


@dataclass
class Source:
    """One pass over a file, and what that pass has learnt."""

    path: Path
    options: ReadOptions
    max_bytes: int
    notes: dict[str, str] = field(default_factory=dict)
    """By subject, so that a running count replaces the last."""
    share: float = 0.0
    """How much of the file has been read."""
    separator: str | None = None
    """None in the formats that store numbers as numbers."""
    keeps_zones: bool = False
    """Stored times keep their zones, for a reader who needs the moment and not the day."""

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Open the content, and the file on disk that holds it."""
        if self.path.exists() and not self.path.is_file():
            raise TableError("The input must be a file, not a pipe or a folder: save it first.")
        self.check_size(self.path.stat().st_size)
        with self.path.open("rb") as stored:
            if not stored.peek(2).startswith(GZIP):
                yield stored, stored
                return
            self.notes["gzip"] = "Unpacked from gzip."
            with gzip.open(stored) as content:
                yield cast(IO[bytes], content), stored

    def blocks(self) -> Iterator[bytes]:
        with self.open() as (content, stored):
            size = 0
            while block := content.read(BLOCK_BYTES):
                # Ending at a line keeps characters whole; in UTF-16 a line feed has two bytes.
                block += content.readline(BLOCK_BYTES)
                block += content.read(len(block) % 2 if b"\0" in block[:100] else 0)
                size += len(block)
                self.check_size(size)
                self.share = stored.tell() / self.path.stat().st_size
                yield block

    def whole(self) -> Path | bytes:
        """Return the content for a library that needs to seek in it."""
        return b"".join(self.blocks()) if "gzip" in self.notes else self.path

    def text(self) -> Iterator[bytes]:
        """Yield the content as UTF-8. The first block that is not ASCII tells the encoding."""
        decoder = None
        for block in self.blocks():
            if decoder is None and block.isascii():
                yield block
                continue
            if decoder is None:
                encoding = _encoding(block)
                self.notes["encoding"] = f"The text is {_ENCODINGS[encoding]}."
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                yield decoder.decode(block).replace("\ufeff", "").encode()
            except UnicodeError:
                raise TableError(_NOT_TEXT) from None
        if decoder and decoder.getstate()[0]:
            raise TableError("The file ends in the middle of a character: export it again.")

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise LimitError(
                f"The file, or what it unpacks to, is past the size limit of {self.max_bytes:,} "
                "bytes: split it, or leave out columns."
            )


def _encoding(block: bytes) -> str:
    # Tables are not prose, so no reading is dropped for looking messy.
    matches = charset_normalizer.from_bytes(block, cp_isolation=list(_ENCODINGS), threshold=100)
    possible = {name for match in matches for name in match.could_be_from_charset}
    for encoding in _ENCODINGS:
        if encoding in possible:
            return encoding
    raise TableError(_NOT_TEXT)


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise LimitError(f"The table is past the limit of {MAX_COLUMNS:,} columns: leave some out.")


def check_density(cells: int, size: int) -> None:
    if cells > max(_SPARSE_CELLS, size):
        raise LimitError(
            f"The table spans {cells:,} cells, nearly all empty, and the limit for a file of its "
            f"size is {max(_SPARSE_CELLS, size):,}: remove stray cells or rare keys."
        )


def long_cell(row: int) -> LimitError:
    return LimitError(
        f"Row {row:,} has a cell past the limit of {MAX_CELL_LENGTH:,} bytes: shorten it, or look "
        "for a quotation mark that is never closed."
    )


def tidy(chunk: Chunk) -> Chunk:
    """Trim text, compose accents and make blanks null."""
    text = pl.col(pl.String)
    for lengths in chunk.frame.select(text.str.len_bytes()):
        if (too_long := lengths > MAX_CELL_LENGTH).any():
            raise long_cell(chunk.rows.filter(too_long)[0])
    text = text.str.replace_all("[\0\u200b\ufeff]", "").str.replace_all("\xa0", " ", literal=True)
    text = text.str.strip_chars().str.normalize("NFC")
    return Chunk(chunk.frame.with_columns(pl.when(text != "").then(text).name.keep()), chunk.rows)
