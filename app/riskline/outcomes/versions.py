"""Reading logged rows by the schema of the version that scored them."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.registry.tables import Version
from riskline_models.encoding import Encoder
from riskline_models.evaluation.subgroups import default_columns
from riskline_models.numeric import Floats
from riskline_models.schema import Schema


class LogReader:
    def __init__(self, session: Session, model: str, number: int) -> None:
        columns = select(Version.schema, Version.recipe)
        row = session.execute(columns.where(Version.model == model, Version.number == number)).one()
        self.schema = Schema.model_validate(row.schema)
        names = self.schema.names
        asked = [name for name in row.recipe.get("subgroups") or () if name in names]
        self.subgroups = [names.index(name) for name in asked or default_columns(self.schema)]

    def matrix(self, given: Sequence[bytes]) -> Floats:
        return np.frombuffer(bytearray().join(given)).reshape(-1, len(self.schema.fields))

    def subgroup_values(self, given: Sequence[bytes], as_of: Sequence[float]) -> Floats:
        checked = Encoder(self.schema).check(self.matrix(given), np.array(as_of), [])
        return checked.values[:, self.subgroups]
