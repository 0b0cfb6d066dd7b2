# Installs the prerequisites of the other targets under .tools/. Paths are relative, so that the
# checkout's path may contain spaces.

export PIP_ROOT_USER_ACTION := ignore
export PATH := $(CURDIR)/.tools/bin:$(PATH)
PYTHON_VERSION := $(shell cat .python-version)
WITH_MAMBA := env PATH="$(CURDIR)/.tools/mamba/bin:$$PATH" MAMBA_ROOT_PREFIX="$(CURDIR)/.tools/mamba"

# python3 runs outside the checkout, where pyenv does not require the version in .python-version.
.tools/mamba/bin/micromamba:
	mkdir -p $(@D)
	if command -v micromamba >/dev/null; then ln -sf "$$(command -v micromamba)" $@; else \
	  (cd / && python3 -m venv "$(CURDIR)/.tools/rattler") \
	  && .tools/rattler/bin/pip install --quiet py-rattler==0.30.2 \
	  && .tools/rattler/bin/python setup/get_micromamba.py .tools/mamba; fi

.tools/env/installed: containers/core.yml | .tools/mamba/bin/micromamba
	rm -rf $(@D)
	$(WITH_MAMBA) containers/install core "$(CURDIR)/$(@D)"
	touch $@

# The extras' own files pin different NumPy versions, so install their joint resolution.
.tools/extras.ready: containers/all-extras.yml .tools/env/installed
	$(WITH_MAMBA) containers/install all-extras "$(CURDIR)/.tools/env"
	touch $@

.tools/%.installed: containers/%.yml setup/install_method .tools/extras.ready
	setup/install_method $* "$(CURDIR)/.tools/env"
	touch $@

# Symbolic links, so that adding .tools/bin to PATH exposes only these commands.
.tools/commands.ready: .tools/env/installed
	mkdir -p .tools/bin
	ln -sf ../env/bin/python3 .tools/bin/python3
	echo "$(CURDIR)/bin" > .tools/env/lib/python$(PYTHON_VERSION)/site-packages/multiome-bench.pth
	ln -sf ../../bin/multiome-bench .tools/bin/multiome-bench
	touch $@

.tools/nextflow.ready: setup/pom.xml setup/nextflow setup/install_nextflow | .tools/env/installed
	rm -rf .tools/bin/nextflow .tools/jars .tools/java .tools/java-home .tools/mvn
	mkdir -p .tools/bin
	command -v nextflow >/dev/null || $(WITH_MAMBA) setup/install_nextflow
	touch $@

# A separate venv keeps the reference implementations out of the task environment.
.tools/dev/installed: tests/requirements.txt .tools/extras.ready
	rm -rf $(@D)
	.tools/env/bin/python -m venv --system-site-packages $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

.tools/actionlint/installed: | .tools/mamba/bin/micromamba
	$(WITH_MAMBA) micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge actionlint
	touch $@
