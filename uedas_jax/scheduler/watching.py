"""Looking at a tile between calls: how far its jobs have come, and the states that are worth saving."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.scheduler.cadence import Cadence
from uedas_jax.scheduler.program import Tree
from uedas_jax.scheduler.rounds import IDLE
from uedas_jax.scheduler.saved import States
from uedas_jax.scheduler.states import form_of, rows_of
from uedas_jax.scheduler.tiles import Reports, Tile

LOOK_SECONDS = 0.25
MIN_KEPT_STEPS = 10**5  # a job that is cut off sooner costs less to repeat than to keep
_LAST_PART = 100  # the state of a job that is cut off comes from this last fraction of its steps
_MOST_LOOKED_AT = 2**12  # slots


class Watch(Protocol):
    """Follows a batch, and may stop it. Only `steps_taken` and `limits` are called from workers' threads."""

    stop: threading.Event  # once set, the workers give up the states of their jobs and end
    keeps_states: bool  # whether they are wanted from time to time, too
    least_limit: int | None  # the smallest limit of at least MIN_KEPT_STEPS, if states are kept

    def steps_taken(self, state: Tree, slots: slice) -> NDArray: ...

    def limits(self, jobs: NDArray) -> NDArray:
        """The step at which each is cut off."""

    def running(self, worker: int, jobs: NDArray, steps: NDArray, stride: int) -> None:
        """One in `stride` of the jobs in a worker's tile."""

    def checkpoint(self, states: States) -> None: ...

    def tick(self) -> None:
        """Called several times a second, whatever happens."""


class Watcher:
    """Watches one worker's tile, and posts calls of the watch's methods to the caller's thread."""

    def __init__(self, tile: Tile, worker: int, watch: Watch, post: Callable[..., None]) -> None:
        self._tile, self._worker, self._watch, self._post = tile, worker, watch, post
        self._cadence, self._next_look = Cadence(), time.monotonic() + LOOK_SECONDS
        self._first_young = 0  # jobs start in order, and those from this one on did so since the last look
        self._kept = np.zeros(0, np.int32)
        self._safe_until = 0 if watch.least_limit else sys.maxsize

    def work(self, send: Callable[[Callable[[], Reports]], None]) -> None:
        tile, stop = self._tile, self._watch.stop
        while not stop.is_set() and tile.find_work():
            # Python may break off a call at a stop, which then counts for nothing.
            before = jax.tree.map(np.array, tile.slots) if tile.tiling.calls_python else None
            fetch = tile.call(self._safe_steps())
            if before and stop.is_set():
                tile.slots = before
                break
            send(fetch)
            if time.monotonic() >= self._next_look:
                self._look(saves=self._watch.keeps_states and self._cadence.is_due)
        self._look(saves=True)

    def _safe_steps(self) -> int:
        """How many the tile may take. Jobs are saved before they are cut off, maybe in mid-step."""
        tile, least_limit = self._tile, self._watch.least_limit
        least_steps = max(tile.tiling.fixed_steps or 1, MIN_KEPT_STEPS // _LAST_PART)
        if least_limit and (tile.resuming or self._safe_until - tile.steps_taken < least_steps):
            jobs, steps = self._jobs_and_steps()
            limits = np.where(jobs == IDLE, 0, self._watch.limits(jobs))
            left, is_long = limits - 1 - steps, limits >= MIN_KEPT_STEPS
            is_near = is_long & (left < np.maximum(limits // _LAST_PART, least_steps))
            self._save(is_near & ~np.isin(jobs, self._kept), is_cut_off=True)
            self._kept, safe = jobs[is_near], left[is_long & ~is_near].min(initial=least_limit - 1)
            if is_near.any():  # a long block would leave the slots of the saved jobs idle for most of it
                safe = min(safe, left[is_near].max() + 1)
            self._safe_until = tile.steps_taken + max(least_steps, int(safe))
        return self._safe_until - tile.steps_taken

    def _look(self, saves: bool) -> None:
        tile, stride = self._tile, -(-self._tile.width // _MOST_LOOKED_AT)
        jobs, steps = self._jobs_and_steps(stride)
        self._post(self._watch.running, self._worker, jobs[jobs != IDLE], steps[jobs != IDLE], stride)
        if saves:
            with self._cadence.saving():
                jobs = np.asarray(tile.slots.job)
                # Of very many jobs the young ones cost less to repeat than to copy.
                self._save((jobs != IDLE) & ((jobs < self._first_young) | (tile.busy <= _MOST_LOOKED_AT)))
        self._first_young = tile.job_range.start + tile.cursor if tile.job_range else tile.batch.count
        self._next_look = time.monotonic() + LOOK_SECONDS

    def _jobs_and_steps(self, stride: int = 1) -> tuple[NDArray, NDArray]:
        slots, chosen = self._tile.slots, slice(None, None, stride)
        return np.asarray(slots.job)[chosen].copy(), self._watch.steps_taken(slots.state, chosen)

    def _save(self, is_chosen: NDArray, is_cut_off: bool = False) -> None:
        if len(places := np.flatnonzero(is_chosen)):
            (jobs, steps), state = self._jobs_and_steps(), self._tile.slots.state
            columns = {"state": rows_of(state, places)}
            states = States(form_of(state), jobs[places], steps[places], columns, is_cut_off)
            self._post(self._watch.checkpoint, states)
