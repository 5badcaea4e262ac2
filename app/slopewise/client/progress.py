"""Progress bars on stderr, which vanish when they are done."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from rich import progress as rich

from slopewise import terminal
from slopewise.client.inputs import File
from slopewise.client.results import Job

_BLOCKS = "▁▂▃▄▅▆▇█"


def is_watched() -> bool:
    console = terminal.console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def upload_bar(file: File, *, shown: bool) -> Iterator[BinaryIO]:
    """The file's content, with a bar that moves as it is read."""
    size = file.content.seek(0, io.SEEK_END)
    with _bar(rich.DownloadColumn(), shown=shown) as bar:
        label = f"Sending {terminal.printable(file.name)}"
        yield bar.wrap_file(file.content, total=size, description=label)


@contextmanager
def training_bar(*, shown: bool) -> Iterator[Callable[[Job, Sequence[float]], None]]:
    """A function that redraws the bar from a job and its costs so far."""
    with _bar(rich.TextColumn("{task.fields[note]}", markup=False), shown=shown) as bar:
        task = bar.add_task("Starting", total=1, note="")

        def update(job: Job, costs: Sequence[float]) -> None:
            note = f"{sparkline(costs)} cost {costs[-1]:.6g}" if costs else ""
            if job.status == "queued":
                outage = job.get("waiting_for")
                note = outage["detail"] if outage else "waiting for a free worker"
            stage = (job.stage or job.status).capitalize()
            bar.update(task, description=f"{stage:10}", completed=job.progress, note=note)

        yield update


def sparkline(values: Sequence[float], width: int = 16) -> str:
    """The values as a row of blocks, thinned evenly from the first to the last."""
    if len(values) > width:
        values = [values[step * (len(values) - 1) // (width - 1)] for step in range(width)]
    low = min(values, default=0)
    span = max(values, default=0) - low or 1
    return "".join(_BLOCKS[round((value - low) / span * (len(_BLOCKS) - 1))] for value in values)


def _bar(note: rich.ProgressColumn, *, shown: bool) -> rich.Progress:
    return rich.Progress(
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(bar_width=20),
        rich.TimeElapsedColumn(),
        note,
        console=terminal.console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not shown,
    )
