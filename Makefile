# Each target first sets up what it needs in $(VENV). PYTHON must be 3.11 or later. By default it is 3.12 or later
# if there is one, because JAX has left 3.11 behind.
PYTHON ?= $(shell for each in python3 python3.14 python3.13 python3.12 $$(pyenv root 2>/dev/null)/versions/*/bin/python3; do \
	$$each -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$each && exit; done; echo python3)
VENV ?= .venv
# A version specifier for JAX, such as ==0.11.2. Empty takes the newest that PYTHON supports.
JAX ?=
# Likewise for NumPy.
NUMPY ?=
# Not empty: take the oldest version of each dependency that pyproject.toml allows.
OLDEST ?=
# Not empty: leave out the tests that are marked slow.
QUICK ?=
# Where an NVIDIA GPU answers, "cuda13" if it and its driver are recent enough, or else "cuda". Set "tpu" yourself.
ACCELERATOR ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '/^[0-9]/ {print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5) ? "cuda13" : "cuda"; exit}')

BIN := $(VENV)/bin
comma := ,
minimums = $(shell sed -nE '/^dependencies/,/^]/s/^ *"(.+)>=(.+)",$$/\1==\2/p' pyproject.toml)
install = $(BIN)/pip install --quiet --no-compile --editable ".$(if $(strip $1),[$(strip $1)])" "jax$(JAX)" "numpy$(NUMPY)" $(if $(OLDEST),$(minimums))
with_accelerator = $1$(if $(ACCELERATOR),$(comma)$(ACCELERATOR))

.PHONY: figures test lint test-all benchmark gpu-check gpu-check-oldest gpu-check-newest cluster-check

figures: $(VENV)/.base
	$(BIN)/uedas reproduce --out figures
	for name in bound_gaps finite_population; do $(BIN)/python experiments/$$name.py || exit; done
	for name in noise_and_jump runtime_against_k potential_drift learned_chain values_and_drift; do \
		$(BIN)/python experiments/$$name.py figures/$$name || exit; done
	sweep=$$(mktemp -d) && $(BIN)/uedas sweep experiments/needed_m.toml --out $$sweep \
		&& $(BIN)/uedas plot $$sweep --kind needed --out figures/needed_m.png && rm -r $$sweep

# The tests start many processes and simulate devices, so they stay on the CPU.
test: $(VENV)/.test
	JAX_PLATFORMS=cpu $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal $(if $(QUICK),-m "not slow")

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# PYENV_VERSION lets pyenv's shims answer, and is harmless without pyenv.
test-all:
	PYENV_VERSION=3.11 $(MAKE) test VENV=.venv-oldest PYTHON=python3.11 JAX= OLDEST=yes
	PYENV_VERSION=3.12 $(MAKE) test VENV=.venv-kernel PYTHON=python3.12 JAX="==0.11.2"
	PYENV_VERSION=3.13 $(MAKE) test VENV=.venv-newest PYTHON=python3.13 JAX=

benchmark: $(VENV)/.benchmark
	for name in eda values; do $(BIN)/python benchmarks/$$name.py --avx2 || exit; done
	for name in eda values host own_code measures flows family comparisons features sweeps studies maxcut; do $(BIN)/python benchmarks/$$name.py || exit; done

# Needs no GPU. CHECK="9.0 umda" restricts it.
gpu-check: gpu-check-oldest gpu-check-newest

gpu-check-oldest: GPU_JAX = $(patsubst jax%,%,$(filter jax==%,$(minimums)))
gpu-check-newest: GPU_JAX = $(JAX)
gpu-check-oldest gpu-check-newest: gpu-check-%:
	$(MAKE) .venv-gpu-$*/.gpu-check VENV=.venv-gpu-$* ACCELERATOR= JAX="$(GPU_JAX)"
	.venv-gpu-$*/bin/python benchmarks/gpu_check.py $(CHECK)

# Needs root and Debian's packages: apt install slurmctld slurmd slurm-client munge iproute2
cluster-check: $(VENV)/.base
	PATH="$(abspath $(BIN)):$$PATH" benchmarks/one_node_slurm.sh python benchmarks/cluster_check.py

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(call install,$(ACCELERATOR))
	touch $@

$(VENV)/.test $(VENV)/.benchmark $(VENV)/.gpu-check: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(call install,$(call with_accelerator,$*))
	touch $@
