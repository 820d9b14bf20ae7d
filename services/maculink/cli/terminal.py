"""Text and tables for a terminal, in which nothing that a sender wrote can take effect."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

LINE_EVERY_S = 30.0


def say(line: str) -> None:
    print(_plain(line))


def show_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(name, overflow="fold") for name in columns),
        title=_plain(title),
        title_justify="left",
    )
    for row in rows:
        table.add_row(*(_plain(str(cell)) for cell in row))
    Console().print(table)


@contextlib.contextmanager
def phases() -> Iterator[Callable[[str, int], Callable[[], None]]]:
    """Progress and time left: as bars, or as an occasional line where there is no terminal."""
    from rich.progress import MofNCompleteColumn, Progress

    from maculink.runtime.logs import configure_logs

    configure_logs(logging.WARNING)  # or each scan's lines would bury it
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:

        def begin(title: str, total: int) -> Callable[[], None]:
            number, line_at = progress.add_task(title, total=total), time.monotonic() + LINE_EVERY_S

            def advance() -> None:
                nonlocal line_at
                progress.advance(number)
                task = progress.tasks[number]
                if progress.disable and (task.completed == total or time.monotonic() > line_at):
                    line_at = time.monotonic() + LINE_EVERY_S
                    left = timedelta(seconds=task.time_remaining or 0)
                    print(
                        f"{title}: {task.completed:,.0f} of {total:,}, {left} left", file=sys.stderr
                    )

            return advance

        yield begin


def _plain(text: str) -> Text:
    """Senders write some of these, so neither markup nor escape codes take effect."""
    return Text("".join(character if character.isprintable() else "?" for character in text))
