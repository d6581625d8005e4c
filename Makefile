# A thin front for the CMake presets. `make help` lists the targets.

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# A file of MMA results from a B200, to hold the simulator to; see docs/verification.md.
B200_WORDS ?=
# libFuzzer's options for each parser. The default is short and seeded.
FUZZ ?= -seed=1 -runs=4000
# Whether `make conformance` builds all of CUTLASS's GEMMs.
ALL_GEMMS ?= OFF

DISASSEMBLER := .cache/disassembler
export PATH := $(PATH):/usr/local/cuda/bin:$(CURDIR)/$(DISASSEMBLER)/bin
BUILD := cmake --build --preset default --parallel $(JOBS)
CAPTURE := fmha/cli/gpt2-capture
CUDA_LIBRARIES = $(dir $(shell sed -n 's/^CUDA_CUDART:FILEPATH=//p' build/CMakeCache.txt))
CUTLASS := .cache/cutlass
NEWER_TOOLS := .cache/newer-tools
RELEASES := newest
PYTORCH := .cache/pytorch-$(RELEASES)
# Without a GPU, `make run` builds only the kernels that it runs.
RUN_COMMAND = tcgen05-fmha$(if $(wildcard /dev/nvidiactl /dev/dxg),,-basic)
SETUP := sh cmake/setup.sh
SOURCES = $(shell find tcgen05 layout fmha tests bench -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
RELEASE_PARTS := $(addprefix release-,tests fuzz conformance python cmake newer-tools newest-cuda wheel)

.PHONY: $(RELEASE_PARTS) run command test python-test python-kernels conformance newest-cuda fuzz machine-code release-check report bench lint format docs install build configure clean help

run: configure ## Check attention against fp64, on a GPU or in the simulator
	$(BUILD) --target $(RUN_COMMAND)
	@test -e build/bin/tcgen05-fmha || ln -s $(RUN_COMMAND) build/bin/tcgen05-fmha
	build/bin/$(RUN_COMMAND)
	@echo "GPT-2, layer 6:"
	build/bin/$(RUN_COMMAND) --q $(CAPTURE)/q.npy --k $(CAPTURE)/k.npy --v $(CAPTURE)/v.npy \
	  --mask causal --check

command: configure ## Build build/bin/tcgen05-fmha with all its kernels
	$(BUILD) --target tcgen05-fmha

test: build ## Build everything and run the tests
	@$(SETUP) disassembler $(DISASSEMBLER) || echo "Without nvdisasm, the profiler's tests are skipped."
	ctest --preset default --parallel $(JOBS)

python-test: configure ## Test the Python package with the newest PyTorch; PYTEST gives pytest options
	@$(SETUP) pytorch $(PYTORCH) $(RELEASES)
	$(BUILD) --target fmha tcgen05-sim example-moe
	build/bin/tcgen05-sim --prefer-gpu --strict -- $(PYTORCH)/bin/python layout/examples/moe/moe.py build/lib/libmoe.so
	PYTHON='$(CURDIR)/$(PYTORCH)/bin/python' sh tests/fmha/python/run.sh build $(PYTEST)

python-kernels: configure ## Run PyTorch, the CuTe DSL, Triton and FlashAttention-4 in the simulator, and test tcgen05.layout
	@$(SETUP) python-kernels $(PYTORCH) $(RELEASES)
	$(BUILD) --target tcgen05-sim layout_tool
	PYTHON='$(CURDIR)/$(PYTORCH)/bin/python' sh tests/layout/python/run.sh build
	TCGEN05_SIM='$(CURDIR)/build/bin/tcgen05-sim' build/bin/tcgen05-sim -- \
	  $(PYTORCH)/bin/python -m pytest -q -rs -p no:cacheprovider tests/sim/python $(or $(PYTEST),-m 'not slow')

conformance: configure python-kernels ## Check the simulator and the layouts against others' kernels
	@$(SETUP) conformance $(CUTLASS)
	cmake --preset default -DTCGEN05_CUTLASS_INCLUDE='$(CURDIR)/$(CUTLASS)/include' \
	  -DTCGEN05_TRITON_PYTHON='$(CURDIR)/.venv/bin/python' -DTCGEN05_ALL_CUTLASS_GEMMS=$(ALL_GEMMS)
	$(BUILD) --target conformance
	ctest --preset conformance --parallel $(JOBS)

# The wheels have neither the driver's stub nor cuBLAS, so those come from the installed toolkit.
newest-cuda: configure ## Build a sample with the newest nvcc from PyPI, and run it
	@$(SETUP) newest-cuda .cache/newest-cuda
	$(BUILD) --target tcgen05-sim
	cmake --preset newest-cuda --log-level=WARNING -DCMAKE_LIBRARY_PATH='$(CUDA_LIBRARIES);$(CUDA_LIBRARIES)/stubs'
	cmake --build --preset newest-cuda --parallel $(JOBS)
	ctest --preset newest-cuda --parallel $(JOBS)

machine-code: configure ## Hold the attention kernels' machine code to its bounds
	@$(SETUP) disassembler $(DISASSEMBLER)
	$(BUILD) --target fmha
	python3 bench/fmha/machine_code.py build/lib/libfmha.a

fuzz: ## Fuzz every reader of files and of layouts
	@$(SETUP) fuzz
	@$(SETUP) disassembler $(DISASSEMBLER)
	cmake -S tests/sim/fuzz -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22
	cmake --build build/fuzz --parallel $(JOBS)
	sh tests/sim/fuzz/run.sh build/fuzz $(FUZZ)

# The whole takes hours on a small machine, so each part can be run, or run again, alone.
release-check: ## Run the slow suites whole, and use the SDK from other CMake projects and from Python
	for part in $(RELEASE_PARTS); do $(MAKE) $$part || exit; done

release-tests: build
	ctest --test-dir build --output-on-failure --parallel $(JOBS) -L release
	FMHA_CASES=1000 ctest --preset default --parallel $(JOBS) -R fmha.mla
	python3 -B tests/sim/checks/mutation_test.py build/bin

release-fuzz:
	$(MAKE) fuzz FUZZ='-seed=1 -runs=50000'

release-conformance:
	$(MAKE) conformance ALL_GEMMS=ON PYTEST=-v
	$(MAKE) python-kernels RELEASES=older

release-python:
	FMHA_CASES=500 $(MAKE) python-test PYTEST=--all-models
	FMHA_CASES=500 ARCH=sm_90a $(MAKE) python-test PYTEST='-k gradients'

release-cmake: build
	sh tests/package/check.sh build

release-newer-tools:
	@$(SETUP) release $(NEWER_TOOLS)
	sh tests/package/newer_tools.sh $(NEWER_TOOLS) installed without_cuda fetched_kernel

# Here the simulator is built with the newest toolkit too.
release-newest-cuda: newest-cuda
	cmake build/newest-cuda --log-level=WARNING -DTCGEN05_TEST_SIMULATOR=tcgen05-sim
	cmake --build build/newest-cuda --parallel $(JOBS) --target tcgen05-sim fmha test-attention \
	  test-companions test-move-forms test-tma-layouts
	ctest --test-dir build/newest-cuda --output-on-failure --parallel $(JOBS) \
	  -R 'fmha.shuffled[.]|layout.tma|tcgen05.(companions|.*_forms|refusals)'

release-wheel: configure
	sh tests/package/wheel.sh

report: build ## Test and time this machine's card, and write build/report.md
	python3 bench/report.py

bench: build ## Run the benchmarks, and model those of Blackwell
	for suite in layout sim tcgen05 fmha; do build/bin/bench-$$suite || exit; done
	@$(SETUP) disassembler $(DISASSEMBLER)
	python3 -B bench/modelled.py build/bin

lint: configure ## Check formatting, and run the linters
	@$(SETUP) lint $(CUTLASS)
	clang-format-22 --dry-run --Werror $(SOURCES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	python3 -B tests/structure_test.py
	.venv/bin/python cmake/clang_tidy.py --jobs $(JOBS) --cutlass $(CUTLASS)/include $(SOURCES)

format: ## Format the sources
	@$(SETUP) lint $(CUTLASS)
	clang-format-22 -i $(SOURCES)
	.venv/bin/ruff format

docs: ## Build the manual into build/docs
	@$(SETUP) docs
	mkdir -p build
	doxygen docs/Doxyfile

install: configure ## Install into PREFIX
	$(BUILD) --target tcgen05-layout tcgen05-fmha
	cmake --install build --prefix '$(PREFIX)'

build: configure
	$(BUILD)

configure:
	@$(SETUP) build
	cmake --preset default --log-level=WARNING $(if $(B200_WORDS),-DTCGEN05_B200_WORDS='$(abspath $(B200_WORDS))')

clean: ## Remove the build
	rm -rf build

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16
