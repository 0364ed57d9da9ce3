"""What the commands share: results on standard output, progress and notes on standard error."""

import contextlib
import json
import math
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.progress import Progress as RichProgress

    from uedas_jax.engine.progress import Forecast

# A log file gets a line after this long, and then each time the wait has doubled, up to the second limit.
FIRST_LINE_SECONDS, MAX_LINE_SECONDS = 3, 1800
_TIME_UNITS = (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_DAMAGED_CACHE = "Error reading persistent compilation cache entry for"

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SeedOption = Annotated[int, typer.Option(help="The same seed gives the same results.")]
BackendOption = Annotated[str, typer.Option(help="auto, xla or kernel.", metavar="NAME")]


def option(metavar: str, purpose: str, *names: str) -> Any:
    """A flag whose default is not worth showing."""
    return typer.Option(*names, help=purpose, metavar=metavar, show_default=False)


def note(message: str) -> None:
    with contextlib.suppress(OSError):  # work goes on when its terminal or log has gone
        print(message, file=sys.stderr)


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Print a warning's message alone, without the line of code that gave it."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        damaged = re.match(f"{_DAMAGED_CACHE} '(.+?)'", str(message))
        if not (damaged and _delete_from_cache(damaged[1])):
            note(str(message))

    with warnings.catch_warnings():
        warnings.filterwarnings("default", module=r"uedas_jax\.graphs\.")
        warnings.filterwarnings("always", _DAMAGED_CACHE)
        warnings.showwarning = show
        yield


def _delete_from_cache(program: str) -> bool:
    """JAX never replaces an entry, even one that was cut short, and names only its program."""
    import jax

    try:
        for entry in Path(jax.config.jax_compilation_cache_dir).iterdir():
            if entry.name.startswith(f"{program}-"):
                entry.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_fields(fields: Mapping[str, Any]) -> None:
    """One aligned line for each name and value."""
    width = max(map(len, fields))
    for name, value in fields.items():
        print(f"{name:<{width}}  {value}")


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator["_LogLines | _Bar"]:
    """Yields a callback for (done, total), through which a simulation also says how long it could take."""
    if not sys.stderr.isatty():
        yield _LogLines(description)
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield _Bar(bar, description)


class _Bar:
    def __init__(self, bar: "RichProgress", description: str) -> None:
        from rich import progress, table

        self._bar, self._task = bar, bar.add_task(description, total=None, text="")
        text = progress.TextColumn("{task.fields[text]}", table_column=table.Column(overflow="fold"))
        self._with_forecast = bar.columns[0], progress.BarColumn(12), text
        bar.columns = *bar.columns, progress.MofNCompleteColumn()

    def __call__(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)

    def show(self, forecast: "Forecast") -> None:
        self._bar.columns = self._with_forecast
        self._bar.update(self._task, completed=forecast.share, total=1, text=_described(forecast, "\n"))


class _LogLines:
    def __init__(self, description: str) -> None:
        self._description, self._began = description, time.monotonic()
        self._next = self._began + FIRST_LINE_SECONDS

    def __call__(self, done: int, total: int) -> None:
        pass

    def show(self, forecast: "Forecast") -> None:
        now = time.monotonic()
        if now >= self._next and 0 < forecast.share < 1:
            note(f"{self._description}: {_described(forecast, '. ')}.")
            self._next = now + min(now - self._began, MAX_LINE_SECONDS)


def _described(forecast: "Forecast", separator: str) -> str:
    digits = max(1, -1 - math.floor(math.log10(forecast.share or 1)))  # two, however slow the progress
    parts = [f"{forecast.share:.{digits}%}, {forecast.runs_done:,} of {forecast.runs:,} runs ended"]
    if forecast.seconds_left is not None:
        parts[0] += f", about {_duration(forecast.seconds_left)} left"
    if forecast.budgets:
        budgets = " to ".join(f"{budget:,}" for budget in dict.fromkeys(forecast.budgets))
        parts.append(f"The budget is {budgets} evaluations a run")
    return separator.join(parts)


def _duration(seconds: float) -> str:
    unit, length = next((each for each in _TIME_UNITS if seconds >= 2 * each[1]), _TIME_UNITS[-1])
    return f"{max(seconds / length, 1):,.0f} {unit}"
