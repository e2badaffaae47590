PYTHON ?= python3
# Installed first, so that no other package picks a torch for us.
TORCH ?= torch==2.13.0
BIN := .venv/bin
SOURCE := LungSegTools BronchialSegments HiPCTVessels ActiveLabeling
# What the test host needs to render Slicer's views and Qt's panels without a screen, and two
# independent readers of exported DICOM.
DEBIAN_PACKAGES := cmake fonts-dejavu-core libdbus-1-3 libegl-mesa0 libegl1 libfontconfig1 libgl1 \
	libgl1-mesa-dri libglib2.0-0 libosmesa6 libxkbcommon0 dicom3tools plastimatch

# The suite runs in two halves of similar length, one on each of two cores.
LEARNING_TESTS := Testing/vessels Testing/active Testing/networks Testing/imaging
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -p no:cacheprovider

.PHONY: demo test test-learning test-others system-libraries

demo: .venv/installed
	$(BIN)/lungseg demo -o demo-output

test: .venv/test-installed system-libraries
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)
	$(MAKE) -j 2 test-learning test-others

test-learning:
	$(PYTEST) $(LEARNING_TESTS)

test-others:
	$(PYTEST) $(addprefix --ignore ,$(LEARNING_TESTS))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test-installed: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable ".[test]"
	@# Their requirements lead to torchvision, which they do not need here and which would replace torch.
	$(BIN)/pip install --quiet --no-compile --no-deps nnunetv2==2.8.1 dynamic-network-architectures
	touch $@

system-libraries:
	@if command -v apt-get >/dev/null && ! dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1; then \
		[ "$$(id -u)" = 0 ] || sudo=sudo; \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq --no-install-recommends $(DEBIAN_PACKAGES); \
	fi
