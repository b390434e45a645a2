from typing import Any

import typer
from typer.core import TyperGroup

from riskline_models.errors import RisklineError


class ReportingGroup(TyperGroup):
    """Shows what the user can put right as one message, without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # As under `| head`; Typer ends quietly.
            raise
        except (RisklineError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from error
