# The tests that reach the C++ core, under sanitizers. The top Makefile includes this file.

ADDRESS_TESTS ?= $(addprefix tests/,trace sources/logs sharing policies cost/simulation \
	cost/test_misses.py test_kernels.py)
THREAD_TESTS ?= tests/test_threads.py

.PHONY: sanitize sanitize-threads

# Builds the core in folder $(1) with sanitizers $(2). g++ warns falsely about instrumented code,
# so warnings are not errors here.
define build-sanitized
	cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=g++ -DNUMALOC_SANITIZE=$(2) \
		-DPython_EXECUTABLE=$(abspath $(PYTHON)) -Dpybind11_DIR=$$($(PYTHON) -m pybind11 --cmakedir)
	cmake --build $(1) -- --quiet
endef

# Runs pytest on the core in folder $(1). Python is not instrumented, so the runtime $(2) is preloaded,
# and libstdc++ with it so that it can intercept exceptions. A report goes straight to standard error,
# which pytest must therefore not capture. Address randomisation is off, because on newer kernels it
# can place libraries where the runtimes do not expect them.
run-sanitized = setarch --addr-no-randomize env NUMALOC_SANITIZED_CORE=$(1) \
	LD_PRELOAD="$$(g++ -print-file-name=$(2)) $$(g++ -print-file-name=libstdc++.so)" \
	$(PYTHON) -m pytest -p tests.sanitized_core --capture=sys -q -m "not extras"

# Python frees little at exit, which rules out leak detection.
sanitize: install
	$(call build-sanitized,build/address,address$(comma)undefined)
	printf '%s\n' $(ADDRESS_TESTS) | ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
		xargs --max-procs=$$(nproc) --max-args=1 $(call run-sanitized,build/address,libasan.so)

sanitize-threads: install
	$(call build-sanitized,build/thread,thread)
	TSAN_OPTIONS=halt_on_error=1 $(call run-sanitized,build/thread,libtsan.so) $(THREAD_TESTS)

comma := ,
