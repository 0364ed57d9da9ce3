"""What a cell can take from the same cell under other budgets: the runs that ended within both."""

from collections import defaultdict

from uedas_jax.algorithms.smart_restart import SmartRestart
from uedas_jax.engine.cells import Cell
from uedas_jax.results import ranges
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.results.ranges import Ranges
from uedas_jax.store.entries import Entry
from uedas_jax.store.reading import Store, widened
from uedas_jax.store.writing import Writer
from uedas_jax.sweeps.combinations import Study

_MAX_DONORS = 3  # the largest budgets; a run that finished under any budget has finished under those


def copy_finished_runs(study: Study, store: Store, writer: Writer, missing: dict[str, Ranges]) -> int:
    """Take from `missing` the runs that ended before either budget did, and return how many they are."""
    takers = defaultdict(list)
    for entry in (study.entries[identity] for identity, runs in missing.items() if len(runs)):
        if not entry.is_maxcut and entry.settings["stop"] != "budget":
            takers[entry.family].append(entry)
    donors = []
    for family in takers:
        stored = (entry for entry in store.families[family] if len(store.all_stored(entry)))
        donors += [
            store.in_full(donor)
            for donor in sorted(stored, key=_budget, reverse=True)[:_MAX_DONORS]
            if any(entry.id != donor.id for entry in takers[family])
        ]
    copied = 0
    for donor, columns in store.read(donors, {name for each in donors for name in each.curves}):
        has_ended = columns["stop_reason"] != STOP_REASONS.index("budget")
        for entry in takers[donor.family]:
            cell = study.cells[entry.id]
            assert isinstance(cell, Cell)
            runs = ranges.runs_in(ranges.below(missing[entry.id], donor.runs))
            # A budget that ends within a run's last iteration leaves out that iteration's update.
            most = min(_budget(entry), _budget(donor)) - _most_samples(cell)
            is_same = has_ended[runs] & (columns["evaluations"][runs].astype(int) <= most)
            if len(runs := runs[is_same & ranges.contains(store.all_stored(donor), runs)]):
                writer.add(entry.id, runs, widened({name: values[runs] for name, values in columns.items()}))
                missing[entry.id] = ranges.without(missing[entry.id], ranges.ranges_of(runs))
                copied += len(runs)
    return copied


def _most_samples(cell: Cell) -> int:
    if not isinstance(cell.algorithm, SmartRestart):
        return cell.samples
    last = cell.stages[-1]
    return last.evaluations // last.iterations


def _budget(entry: Entry) -> int:
    return entry.settings["max_evaluations"]
