"""A job's progress, as a bar on a terminal."""

import sys
from typing import TYPE_CHECKING

from controlplane.cli.common import harmless
from controlplane.core.progress import Progress
from mulligan.types import Job

if TYPE_CHECKING:
    import rich.progress


class ProgressBar:
    """It is drawn only if standard error is a terminal. Hide it before printing anything else."""

    def __init__(self) -> None:
        self.is_possible = sys.stderr.isatty()
        self._bar: rich.progress.Progress | None = None
        self._reached = Progress(0)

    def show(self, job: Job) -> bool:
        """Returns whether there is a bar now."""
        told = job.get("progress")  # an older server does not say
        if not (self.is_possible and told and (job["state"] == "running" or job["kind"] == "array")):
            self.hide()
            return False
        reached = Progress.of(told)
        bar = self._bar = self._bar or _new_bar()
        # The estimate of the time left starts again with the count.
        if reached.done < self._reached.done or (reached.total is None) != (self._reached.total is None):
            for task in bar.task_ids:
                bar.remove_task(task)
        if not bar.task_ids:
            bar.add_task("", total=reached.total, completed=int(reached.done), amount="")
        self._reached = reached
        message = harmless(reached.message or (job["reason"]["message"] if job["kind"] == "array" else ""))
        bar.update(
            bar.task_ids[0], completed=reached.done, total=reached.total, description=message, amount=reached.amount
        )
        if not bar.live.is_started:
            bar.start()
            bar.console.show_cursor()  # a signal may end this process before it could bring the cursor back
        return True

    def hide(self) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.live.stop()


def _new_bar() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.table import Column

    message = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (BarColumn(24), TextColumn("{task.fields[amount]}"), TimeRemainingColumn(), message)
    return Progress(
        *columns,
        console=Console(stderr=True),
        expand=True,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
