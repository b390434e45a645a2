"""A model as one file: a zip of a JSON manifest and raw arrays. Nothing is pickled."""

import dataclasses
import hashlib
import importlib
import io
import pkgutil
import zipfile
import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskline_models import scorers
from riskline_models.errors import BundleError
from riskline_models.model import Cuts, Model
from riskline_models.schema import Schema
from riskline_models.scorers.base import Part, Scorer
from riskline_models.scorers.calibrator import Calibrator

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 1 << 30
MAX_MANIFEST_BYTES = 32 << 20

_MANIFEST = "manifest.json"
_PROBES = 8
_PROBE_TOLERANCE = 1e-7
_DTYPES = frozenset({"<f8", "<f4", "<i8", "<i4", "<i2", "<u4", "<u2", "|u1", "|i1", "|b1"})
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # The others unpack without a bound.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, msgspec.MsgspecError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)

for _module in pkgutil.iter_modules(scorers.__path__):  # Each registers its kinds of part.
    importlib.import_module(f"{scorers.__name__}.{_module.name}")


def write_bundle(model: Model) -> bytes:
    """Serialise a model. The same model gives the same bytes."""
    files: dict[str, bytes] = {}
    manifest = {
        "format_version": FORMAT_VERSION,
        "schema": model.schema.model_dump(mode="json"),
        "cuts": model.cuts.model_dump(mode="json"),
        "recipe": model.recipe,
        "report": model.report,
        "provenance": model.provenance,
        "scorer": _pack(model.scorer, files),
        "calibrator": _pack(model.calibrator, files),
        "background": _pack(model.background, files),
        "probes": model.probabilities(_probe_rows(model)).tolist(),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        files = {_MANIFEST: msgspec.json.encode(manifest, enc_hook=_plain)} | files
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_bundle(content: bytes) -> Model:
    """Load a model, proving first that its arrays are safe and then that it scores as it did."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _load(archive)
    except DAMAGE as error:
        raise BundleError("The file is not a Riskline bundle, or is damaged.") from error


def _load(archive: zipfile.ZipFile) -> Model:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise BundleError(f"The bundle unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB.")
    if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise BundleError(f"The bundle's manifest is past {MAX_MANIFEST_BYTES >> 20} MB.")
    files = {entry.filename: _read(archive, entry) for entry in archive.infolist()}
    manifest = msgspec.json.decode(files[_MANIFEST])
    if (version := manifest["format_version"]) != FORMAT_VERSION:
        raise BundleError(
            f"The bundle has format {int(version)} and this release reads format "
            f"{FORMAT_VERSION}: upgrade Riskline."
        )
    model = Model(
        schema=Schema.model_validate(manifest["schema"]),
        scorer=_unpack(manifest["scorer"], files),
        calibrator=_unpack(manifest["calibrator"], files),
        cuts=Cuts.model_validate(manifest["cuts"]),
        background=_unpack(manifest["background"], files),
        recipe=dict(manifest["recipe"]),
        report=dict(manifest["report"]),
        provenance=dict(manifest["provenance"]),
    )
    width = len(model.schema.fields)
    if not (
        isinstance(model.scorer, Scorer)
        and isinstance(model.calibrator, Calibrator)
        and model.background.dtype == np.float64
        and model.background.shape[1:] == (width,)
        and model.background.size
    ):
        raise ValueError("misplaced part")
    _check_description(model)
    model.scorer.validate(width)
    model.calibrator.validate()
    with np.errstate(all="ignore"):
        error = np.abs(model.probabilities(_probe_rows(model)) - np.array(manifest["probes"]))
    if not error.max() <= _PROBE_TOLERANCE:
        raise BundleError("The bundle is damaged: it does not give the probabilities it stored.")
    return model


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in _COMPRESSIONS:
        raise ValueError("unknown compression")
    with archive.open(entry) as file:
        return file.read(entry.file_size)  # Without a size it unpacks all, whatever was declared.


def _check_description(model: Model) -> None:
    """Prove what every list of models, and the API's reference, takes for granted."""
    schema, codes = model.schema, np.array(model.schema.code_counts)
    texts = (model.recipe.get(name) for name in ("outcome", "id_column", "target", "method"))
    levels = model.background[:, codes > 0]
    if not (
        len(set(schema.names)) == len(schema.names)
        and all(isinstance(text, str | None) for text in texts)
        and np.isfinite(model.background).all()
        and ((levels >= 0) & (levels < codes[codes > 0])).all()
    ):
        raise ValueError("inconsistent schema")
    model.example()


def _probe_rows(model: Model) -> NDArray[np.float64]:
    """Background rows, and the same with a gap each, so that imputation is probed too."""
    rows = model.background[:_PROBES]
    gapped = rows.copy()
    positions = np.arange(len(rows))
    gapped[positions, positions % rows.shape[1]] = np.nan
    return np.vstack([rows, gapped])


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


def _pack(value: Any, files: dict[str, bytes]) -> Any:
    if isinstance(value, np.ndarray):
        stored = value.astype(value.dtype.newbyteorder("<"))
        name, content = f"arrays/{len(files)}", stored.tobytes()
        files[name] = content
        checksum = hashlib.sha256(content).hexdigest()
        return {"file": name, "sha256": checksum, "dtype": stored.dtype.str, "shape": value.shape}
    if isinstance(value, Part) and dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {"kind": value.kind, **{name: _pack(getattr(value, name), files) for name in names}}
    return [_pack(item, files) for item in value] if isinstance(value, tuple) else value


def _unpack(value: Any, files: dict[str, bytes]) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, files) for item in value)
    if not isinstance(value, dict):
        return value
    if "kind" in value:
        kind = Part.kinds[value.pop("kind")]
        return kind(**{name: _unpack(item, files) for name, item in value.items()})
    content = files.pop(value["file"])  # One use each, so the size limit also bounds memory.
    if value["dtype"] not in _DTYPES or hashlib.sha256(content).hexdigest() != value["sha256"]:
        raise ValueError("checksum mismatch")
    return np.frombuffer(content, value["dtype"]).reshape(value["shape"]).copy()
