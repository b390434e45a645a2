"""Adding versions to the registry, and finding them again."""

import hashlib
import io
from dataclasses import dataclass

from sqlalchemy import Select, and_, func, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import upsert
from riskline.errors import NotFoundError
from riskline.registry.tables import ModelRow, Version
from riskline.snapshots import announce_change
from riskline_models.bundle import read_bundle
from riskline_models.errors import BundleError
from riskline_models.model import Model
from riskline_models.schema import Schema
from riskline_models.spelling import name_key

IS_CHAMPION = and_(Version.model == ModelRow.name, Version.number == ModelRow.champion)


@dataclass(frozen=True)
class StoredBundle:
    """Proof that a bundle was stored and read back, which registering a version takes."""

    file: str
    model: Model


def _file_for(content: bytes) -> str:
    return f"bundles/{hashlib.sha256(content).hexdigest()}.riskline"


def store_bundle(context: Context, content: bytes) -> StoredBundle:
    file = _file_for(content)
    context.storage.put(file, io.BytesIO(content))
    return StoredBundle(file, load_model(context, file))


def fetch_bundle(context: Context, file: str) -> bytes:
    content = b"".join(context.storage.chunks(file))
    if _file_for(content) != file:
        raise BundleError("The stored bundle is damaged: restore it, or import it again.")
    return content


def load_model(context: Context, file: str) -> Model:
    return read_bundle(fetch_bundle(context, file))


def ensure_model(session: Session, name: str) -> ModelRow:
    """Return a model's row, locked, creating it if it is new."""
    session.execute(upsert(session, ModelRow).values(name=name).on_conflict_do_nothing())
    return get_model(session, name, for_update=True)


def register_version(
    session: Session,
    actor: str,
    name: str,
    bundle: StoredBundle,
    origin: str,
    *,
    parent: int | None = None,
    seen_file: str | None = None,
) -> Version:
    ensure_model(session, name)
    model = bundle.model
    latest = session.scalar(select(func.max(Version.number)).where(Version.model == name))
    version = Version(
        model=name,
        number=(latest or 0) + 1,
        file=bundle.file,
        origin=origin,
        parent=parent,
        seen_file=seen_file,
        starter=bool(model.provenance.get("starter")),
        from_starter="starter" in model.provenance,
        contains_training_rows=bool(model.provenance.get("contains_training_rows")),
        auc=model.report["metrics"]["auc"]["value"],
        created_by=actor,
        recipe=model.recipe,
        cuts=model.cuts.model_dump(),
        example=model.example(),
        schema=model.schema.model_dump(mode="json"),
        report=model.report,
    )
    session.add(version)
    session.flush()
    audit(session, actor, "version.created", name, version=version.number, origin=origin)
    announce_change(session)
    return version


def accepted_names(version: Version) -> dict[str, str]:
    """Return the names that a version reads in a record, by their `name_key`."""
    schema = Schema.model_validate(version.schema)
    names = [*schema.names, schema.id_column or "id", *schema.as_of_names]
    return {name_key(name): name for name in names}


def visible_models(caller: Caller) -> Select[ModelRow]:
    query = select(ModelRow).order_by(ModelRow.name)
    return query if caller.models is None else query.where(ModelRow.name.in_(caller.models))


def no_such_model() -> NotFoundError:
    return NotFoundError("There is no such model; GET /v1/models lists them.")


def get_model(session: Session, name: str, *, for_update: bool = False) -> ModelRow:
    if for_update:
        session.flush()
    model = session.get(ModelRow, name, with_for_update=for_update, populate_existing=for_update)
    if model is None:
        raise no_such_model()
    return model


def get_version(session: Session, name: str, number: int) -> Version:
    if (version := session.get(Version, (name, number))) is None:
        get_model(session, name)
        raise NotFoundError(f"Model {name} has no version {number}.")
    return version


def get_champion(session: Session, name: str) -> Version | None:
    model = session.get(ModelRow, name)
    return get_version(session, name, model.champion) if model and model.champion else None
