"""The `uedas` command. Each subcommand is the function of its name in the module of its name."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Annotated, NoReturn

import platformdirs
import typer

import uedas_jax
from uedas_jax.checks import InputError
from uedas_jax.cli.console import note, warnings_as_notes
from uedas_jax.scheduler import REQUIRE_GPU, background, calls

COMMANDS = (
    "reproduce",
    "run",
    "bound",
    "size",
    "calibrate",
    "sweep",
    "plot",
    "compare",
    "export",
    "maxcut",
    "devices",
)
_REQUIRE_GPU = "--require-gpu"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"uedas {uedas_jax.__version__}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    require_gpu: Annotated[
        bool,
        typer.Option(_REQUIRE_GPU, help="With any command: fail rather than let the CPU do a GPU's work."),
    ] = False,
) -> None:
    """Batched Monte Carlo for estimation-of-distribution algorithms."""


def build_app(commands: tuple[str, ...] = COMMANDS, arguments: list[str] | None = None) -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_common_options)
    for name in commands:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if arguments and hasattr(command, "for_arguments"):
            command = command.for_arguments(arguments)
        app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake, 130 for Ctrl-C."""
    typed = sys.argv[1:] if arguments is None else arguments
    arguments = [argument for argument in typed if argument != _REQUIRE_GPU] or ["--help"]
    sys.set_int_max_str_digits(0)  # BinVal's fitness is printed in full
    try:
        app = build_app((arguments[0],), arguments) if arguments[0] in COMMANDS else build_app()
        with warnings_as_notes(), _on_devices(requires_gpu=_REQUIRE_GPU in typed):
            status = app(arguments, prog_name="uedas", standalone_mode=False) or 0
    except (InputError, OSError) as error:
        return _fail(str(error))
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (see --help)")
    if status == 130:
        print("Interrupted.", file=sys.stderr)
    return status


@contextlib.contextmanager
def _on_devices(requires_gpu: bool) -> Iterator[None]:
    """Afterwards, names those that did the work."""
    calls_before, setting = calls.copy(), os.environ.get(REQUIRE_GPU, "")
    os.environ[REQUIRE_GPU] = "1" if requires_gpu else setting
    try:
        yield
    finally:
        os.environ[REQUIRE_GPU] = setting
    if places := calls - calls_before:
        note(f"Ran on {' and '.join(place.name for place in places)}.")


def run_and_exit() -> NoReturn:
    """The process ends with the command, even while something that it no longer needs is being compiled."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # JAX reads these if a command imports it
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(platformdirs.user_cache_path("uedas_jax"))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    try:
        status = main()
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        status = stop.code
    if background.unfinished:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _fail(message: str) -> int:
    print(f"uedas: {message}", file=sys.stderr)
    return 2
