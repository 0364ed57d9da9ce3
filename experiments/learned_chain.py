"""MIMIC, a bivariate EDA, on a chain whose order is hidden. Its learned model is read from its memory."""

import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import entr

import uedas_jax as ue
from uedas_jax.report.style import new_figure, save_with_data

N, RUNS, LAST, SHOWN = 20, 200, 14, 6
HIDDEN = np.random.default_rng(0).permutation(N)


def agreements(x):
    return (x[HIDDEN[1:]] == x[HIDDEN[:-1]]).sum()


@dataclass(frozen=True)
class MIMIC(ue.EDA):
    """Samples the bits in `order`, each given the one before it. It learns both from the better half."""

    samples: int
    ordinal = True

    def init(self, n):
        return {"order": jnp.arange(n), "ones": jnp.full((n, 2), 0.5)}

    def sample(self, p, memory, key):
        def next_bit(before, given):
            ones, uniform = given
            return (bit := (uniform < ones[before]).astype(int)), bit

        uniform = jax.random.uniform(key, (len(p), self.samples))
        _, bits = jax.lax.scan(next_bit, jnp.zeros(self.samples, int), (memory["ones"], uniform))
        return bits[jnp.argsort(memory["order"])].T

    def update(self, p, memory, x, fitness, key):
        best = x[jnp.argsort(-fitness)[: self.samples // 2]]
        values = jax.nn.one_hot(best, 2)
        counts = jnp.einsum("sia,sjb->ijab", values, values) + 0.5
        given = counts / counts.sum(3, keepdims=True)  # the law of bit j where bit i is a
        entropy = (counts.sum(3) * entr(given).sum(3)).sum(2)

        def next_locus(state, _):
            locus, is_free = state[0], state[1].at[state[0]].set(False)
            return (jnp.argmin(jnp.where(is_free, entropy[locus], jnp.inf)), is_free), locus

        p = best.mean(0)
        _, order = jax.lax.scan(next_locus, (jnp.argmax(abs(p - 0.5)), jnp.ones(len(p), bool)), length=len(p))
        ones = given[jnp.roll(order, 1), order, :, 1].at[0].set(p[order[0]])
        return p, {"order": order, "ones": ones}


def learned_places(samples):
    """[runs, iterations, n]: for each link of the learned chain, its place in the hidden one."""
    record = ue.Record(measures={"order": ue.Measure(lambda run: run.memory["order"], at=range(LAST + 1))})
    problem, budget = ue.Custom(agreements, N, optimum=N - 1), samples * LAST
    runs = ue.simulate(MIMIC(samples), problem, RUNS, stop="budget", max_evaluations=budget, record=record)
    return np.argsort(HIDDEN)[runs.measures["order"]]


figure, (progress, model) = new_figure(columns=2)
tables = []
for samples in (50, 100, 400):
    places = learned_places(samples)
    right = (abs(np.diff(places)) == 1).mean(2)
    share, margin = right.mean(0), 1.96 * right.std(0, ddof=1) / np.sqrt(RUNS)
    progress.errorbar(range(LAST + 1), share, margin, fmt="o-", markersize=3, label=f"{samples} samples")
    tables.append(
        pd.DataFrame({"samples": samples, "iteration": range(LAST + 1), "share": share, "margin": margin})
    )
progress.set(
    xlabel="Iteration", ylabel="Share of true links, with 95% interval", title=f"MIMIC, n = {N}", ylim=(0, 1)
)
progress.legend(fontsize="small")
progress.locator_params("x", integer=True)

links = np.zeros((N, N))
np.add.at(links, (places[:, SHOWN, :-1], places[:, SHOWN, 1:]), 1 / RUNS)
figure.colorbar(model.imshow(links + links.T, vmin=0, vmax=1), label="Share of runs with this link")
model.set(xlabel="Place in the hidden chain", title=f"{samples} samples, iteration {SHOWN}")
model.locator_params(integer=True)
model.grid(False)
save_with_data(figure, pd.concat(tables), sys.argv[1] if len(sys.argv) > 1 else "learned_chain")
