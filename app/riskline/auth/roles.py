"""Who may do what."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum

from riskline.errors import ForbiddenError


class Role(StrEnum):
    ADMIN = "admin"
    TRAINER = "trainer"
    VIEWER = "viewer"
    SCORER = "scorer"


class Permission(Enum):
    DESCRIBE = "see models"
    READ = "read reports"
    SCORE = "score records"
    TRAIN = "work with data and versions"
    ADMINISTER = "administer the service"


_GRANTS = {
    Role.ADMIN: tuple(Permission),
    Role.TRAINER: (Permission.DESCRIBE, Permission.READ, Permission.SCORE, Permission.TRAIN),
    Role.VIEWER: (Permission.DESCRIBE, Permission.READ),
    Role.SCORER: (Permission.DESCRIBE, Permission.SCORE),
}


@dataclass(frozen=True, slots=True)
class Caller:
    """Whoever holds a key. `models` is None where the key is not limited."""

    name: str
    role: Role
    models: frozenset[str] | None = None
    key_id: str = ""
    expires: float = math.inf
    requests_per_minute: int | None = None

    def may(self, permission: Permission) -> bool:
        return permission in _GRANTS[self.role]

    def sees(self, model: str) -> bool:
        return self.models is None or model in self.models

    def require(self, permission: Permission, model: str | None = None) -> None:
        if not self.may(permission):
            raise ForbiddenError(f"A key with the role {self.role} may not {permission.value}.")
        if model is not None and not self.sees(model):
            raise ForbiddenError("This key is limited to other models.")
        if model is None and permission is Permission.ADMINISTER and self.models is not None:
            raise ForbiddenError("A key that is limited to some models may not do this.")


SERVICE = Caller("riskline", Role.TRAINER)
"""The service acting by itself. It is no admin: what needs approval still waits for a person."""
COMMAND_LINE = "command line"
"""The audit trail's name for whoever runs a command on the server."""
