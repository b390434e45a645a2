from sqlalchemy import select, update

from riskline.chores import chore
from riskline.context import Context
from riskline.jobs.orphans import sweep_orphans
from riskline.jobs.tables import UNFINISHED, Job


@chore(seconds=1)
def delete_inputs(context: Context) -> None:
    """A file sent for one job is kept no longer than the job, however that ended."""
    spent = select(Job).where(Job.input_file.is_not(None), Job.state.not_in(UNFINISHED))
    with context.database.read() as session:
        jobs = session.scalars(spent).all()
    for job in jobs:
        context.storage.delete(job.input_file or "")
        with context.database.write() as session:
            session.execute(update(Job).where(Job.id == job.id).values(input_file=None))


@chore(seconds=2)
def clear_scratch(context: Context) -> None:
    context.scratch.clear_abandoned()


@chore(seconds=900)
def clear_storage(context: Context) -> None:
    sweep_orphans(context)
