from riskline.chores import chore
from riskline.context import Context
from riskline.kernels.mark import compiled_mark
from riskline.processes import start_child


class _Compiler:
    """One attempt for each worker. The process is kept, since it ends when its pipe closes."""

    def __init__(self, _context: Context) -> None:
        self.process = (
            None if compiled_mark().exists() else start_child("riskline.kernels.compiling")
        )


@chore(seconds=10)
def compile_after_install(context: Context) -> None:
    if process := context.service(_Compiler).process:
        process.poll()
