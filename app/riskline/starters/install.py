"""Putting the shipped bundles into a new registry."""

from dataclasses import replace
from pathlib import Path

from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.database import lock, read_state, write_state
from riskline.registry.promotion import promote
from riskline.registry.tables import ModelRow
from riskline.registry.versions import register_version, store_bundle
from riskline_models.bundle import read_bundle, write_bundle

_INSTALLED = "starters_installed"


def install_starters(context: Context) -> None:
    """Install them once, so that a starter which was deleted stays deleted."""
    with context.database.read() as session:
        if read_state(session, _INSTALLED):
            return
    paths = sorted(Path(__file__).parent.glob("*.riskline"))
    bundles = {path.stem: store_bundle(context, _marked(path)) for path in paths}
    with context.database.write() as session:
        lock(session, _INSTALLED)
        for name, bundle in bundles.items():
            if session.get(ModelRow, name) is None:
                version = register_version(session, SERVICE.name, name, bundle, "starter")
                promote(session, SERVICE, name, version.number, force=True)
        write_state(session, _INSTALLED, True)


def _marked(path: Path) -> bytes:
    """The mark is in the bundle, so that an export or a change of cuts keeps it."""
    model = read_bundle(path.read_bytes())
    return write_bundle(replace(model, provenance=model.provenance | {"starter": True}))
