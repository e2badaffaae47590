PYTHON ?= python3
SOURCE := LungSegTools BronchialSegments HiPCTVessels ActiveLabeling
# What the test host needs to render Slicer's views and Qt's panels without a screen, and two
# independent readers of exported DICOM; a browser for the 3D viewer, and a reader of PDF.
DEBIAN_PACKAGES := cmake fonts-dejavu-core libdbus-1-3 libegl-mesa0 libegl1 libfontconfig1 libgl1 \
	libgl1-mesa-dri libglib2.0-0 libosmesa6 libxkbcommon0 dicom3tools plastimatch chromium poppler-utils

# uv finds or fetches each environment's Python, so any python3 with pip will do to start from.
UV := .uv/bin/uv
MAIN_PYTHON := $(shell cat .python-version)
SLICER_PYTHON := 3.12
PYTEST := -m pytest -p no:cacheprovider
CHEST_TESTS := Testing/core Testing/clinical
# Containers often set this, and then every process that a test starts compiles torch and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-chest test-rest test-panels test-slicer system-libraries

demo: .venv/installed
	.venv/bin/lungseg demo -o demo-output

# The installations mostly wait for the network. The tests then share two cores, the longest first.
test:
	$(MAKE) -j 3 .venv/test-installed .venv-slicer/installed system-libraries
	OMP_NUM_THREADS=1 $(MAKE) -j 2 test-chest test-panels test-rest lint

lint: .venv/test-installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy $(SOURCE)

test-chest: .venv/test-installed
	.venv/bin/python $(PYTEST) -m "not slicer" $(CHEST_TESTS)

test-rest: .venv/test-installed
	.venv/bin/python $(PYTEST) -m "not slicer" $(addprefix --ignore ,$(CHEST_TESTS))

test-panels: .venv-slicer/installed
	.venv-slicer/bin/python $(PYTEST) -m slicer

# The journeys, in a desktop Slicer and with settings of their own. JOURNEYS picks some by name, and
# OUTSIDE_PYTHON is the Python for their jobs.
test-slicer:
	@test -n "$(SLICER)" || { echo "Name Slicer's launcher, as in: make test-slicer SLICER=/opt/Slicer/Slicer" >&2; exit 2; }
	"$(SLICER)" --no-splash --disable-settings --ignore-slicerrc \
		--python-script "$(CURDIR)/Testing/journeys/run_in_slicer.py" \
		--additional-module-paths $(foreach module,$(SOURCE),"$(CURDIR)/$(module)")

# Under pyenv, .python-version would hide every python3 but its own.
$(UV):
	cd / && $(PYTHON) -m pip install --quiet --upgrade --target "$(CURDIR)/.uv" "uv>=0.14"

.venv/installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear --seed --python $(MAIN_PYTHON) .venv
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/test-installed: .venv/installed
	$(UV) pip install --quiet --python .venv --editable ".[vessels,cluster,nnunet]" --group test
	touch $@

.venv-slicer/installed: pyproject.toml | $(UV)
	PYENV_VERSION=$(SLICER_PYTHON) $(UV) venv --quiet --clear --python $(SLICER_PYTHON) .venv-slicer
	$(UV) pip install --quiet --python .venv-slicer --editable ".[vessels]" --group slicer
	touch $@

system-libraries:
	@if command -v apt-get >/dev/null && ! dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1; then \
		[ "$$(id -u)" = 0 ] || sudo=sudo; \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq --no-install-recommends $(DEBIAN_PACKAGES); \
	fi
