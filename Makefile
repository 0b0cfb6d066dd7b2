.PHONY: setup extras demo test lint parameters images push sif benchmark

setup: .tools/commands.ready .tools/nextflow.ready

include setup/tools.mk

comma := ,
METHOD_NAMES := $(subst $(comma), ,$(METHODS))
# An opt-in environment is installed only if METHODS names it.
NAMED_ENVIRONMENTS := $(basename $(notdir $(wildcard $(METHOD_NAMES:%=containers/%.yml))))
DEFAULT_ENVIRONMENTS := $(basename $(notdir \
  $(shell grep -lx '. Isolated' containers/*.yml | xargs grep -L '^. License: ')))

extras: setup .tools/extras.ready \
  $(patsubst %,.tools/%.installed,$(DEFAULT_ENVIRONMENTS) $(NAMED_ENVIRONMENTS))

demo: setup
	nextflow run . -profile demo --outdir results

# One thread per worker, as in a task: multiple thread pools would oversubscribe the CPUs.
test: extras .tools/dev/installed
	OMP_NUM_THREADS=1 .tools/dev/bin/python -m pytest --numprocesses 2 --dist loadgroup $(ARGS)
	@if command -v nf-test >/dev/null; then nf-test test; \
	else echo "nf-test is not on PATH, so its suite was not run."; fi

lint: extras .tools/dev/installed .tools/actionlint/installed
	.tools/dev/bin/ruff check .
	.tools/dev/bin/ruff format --check .
	.tools/dev/bin/mypy
	PYTHONPATH=bin .tools/dev/bin/lint-imports --no-logo --no-cache
	.tools/actionlint/bin/actionlint .github/workflows/*.yml
	nextflow lint main.nf nextflow.config conf modules workflows

parameters: setup
	.tools/bin/python3 setup/generate_parameters.py

images push sif:
	containers/images $(subst images,build,$@) $(METHOD_NAMES)

benchmark: extras .tools/dev/installed
	.tools/dev/bin/python -m benchmarks $(ARGS)
