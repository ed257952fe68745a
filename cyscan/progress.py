"""A progress bar on standard error. Where that is a file, it is a plain line now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

LINE_SECONDS = 15


class Bar:
    def __init__(self, title: str, total: float) -> None:
        columns = (
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
        )
        title_column, note = (
            progress.TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[note]")
        )
        self.display = progress.Progress(
            title_column, *columns, note, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False
        )
        self._task, self._printed = self.display.add_task(title, total=total, note=""), time.monotonic()

    def advance(self, amount: float, note: str = "") -> None:
        self.move_to(self.display.tasks[0].completed + amount, note)

    def move_to(self, done: float, note: str = "") -> None:
        self.display.update(self._task, completed=done, note=note)
        due = time.monotonic() > self._printed + LINE_SECONDS and not self.display.finished  # the end prints its own
        if due and not self.display.console.is_terminal:
            self._printed = time.monotonic()
            self.display.console.print(self.display.get_renderable())


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Bar]:
    bar = Bar(title, total)
    with bar.display:
        yield bar
