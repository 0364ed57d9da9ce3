"""Putting off Ctrl-C and the signals that end a job for as long as it takes to save."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

# A closed terminal sends SIGHUP. Batch systems warn of a time limit or of pre-emption with SIGUSR1 or 2.
_ENDING = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")]
_DEFAULTS = {signal.SIGINT: signal.default_int_handler} | dict.fromkeys(_ENDING, signal.SIG_DFL)
_ECHO_SECONDS = 1  # `timeout` and batch systems send one signal to a process and again to its group
_SAVED = "The sweep has saved its work."


@contextlib.contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """Yields an event that a signal sets, and afterwards raises KeyboardInterrupt or SystemExit.

    A second Ctrl-C is not put off. A signal that the program ignores or handles itself is left alone.
    """
    event, received = threading.Event(), []

    def handle(number: int, frame: FrameType | None) -> None:
        received.append((number, time.monotonic()))
        _discard_output_to_a_closed_terminal()
        if len(received) == 1:
            event.set()
        elif number == signal.SIGINT and received[-1][1] > received[0][1] + _ECHO_SECONDS:
            raise KeyboardInterrupt

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number, default in _DEFAULTS.items():
                if signal.getsignal(number) == default:
                    restore.callback(signal.signal, number, signal.signal(number, handle))
        yield event
    if received:
        first, _ = received[0]
        stop = KeyboardInterrupt() if first == signal.SIGINT else SystemExit(128 + first)
        stop.add_note(_SAVED)
        raise stop


def came_after_saving(stop: BaseException) -> bool:
    """Whether `deferred_signals` put this off until its block had ended."""
    return _SAVED in getattr(stop, "__notes__", ())


def _discard_output_to_a_closed_terminal() -> None:
    """Printing to it raises, which would end the sweep before it has saved."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
