# Shortcuts around CMake that first install the Debian 12 packages they need.

BUILD ?= build
CMAKE_FLAGS ?=

BUILD_PACKAGES = clang-22 lld-22 llvm-22-dev llvm-22-tools libmlir-22-dev mlir-22-tools \
                 libclang-22-dev libzstd-dev zlib1g-dev cmake ninja-build python3 \
                 python3-dev python3-numpy python3-venv pybind11-dev
TEST_PACKAGES = git libclang-rt-22-dev libeigen3-dev libboost-dev libopenblas-dev libopenblas64-dev
TEST_PACKAGES += libomp-22-dev
TEST_PACKAGES += libopenmpi-dev openmpi-bin libmpich-dev mpich
LINT_PACKAGES = clang-format-22 clang-tidy-22 python3-venv libmpich-dev

.PHONY: all demo test test-sanitized bench docs lint wheel

all:
	@cmake/install-packages $(BUILD_PACKAGES)
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD)

demo: all
	clang-22 -O2 -fpass-plugin=$(BUILD)/lib/ADPlugin.so examples/fit_ode.c -o $(BUILD)/fit_ode -lm
	$(BUILD)/fit_ode

# A package may upgrade libc's headers, which would spoil the precompiled ones.
test:
	@cmake/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory all
	@cmake/find-cargo --install >/dev/null || true
	@cmake/provide-julia $(BUILD)
	cmake --build $(BUILD) --target check-ad

test-sanitized:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitized CMAKE_FLAGS=-DMLIR_AD_SANITIZE=ON

bench: all
	benchmarks/run-bench --plugin $(BUILD)/lib/ADPlugin.so

docs: all
	cmake --build $(BUILD) --target update-docs

wheel: all
	cmake --build $(BUILD) --target python-wheel

lint: all
	@cmake/install-packages $(LINT_PACKAGES)
	.ci/lint $(BUILD)
