# Fuzzing; fuzz/README.md describes it. The top Makefile includes this file.

FUZZ_SECONDS ?= 600
FUZZ_CXX ?= clang++
FUZZ_TARGETS := $(basename $(notdir $(wildcard fuzz/*.cpp)))
FUZZ_BUILD := build/fuzz
FUZZ_FLAGS := -std=c++20 -O1 -gline-tables-only -Icsrc -D_GLIBCXX_ASSERTIONS \
	-fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(shell find csrc/readers csrc/trace -name '*.cpp')
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.cpp=$(FUZZ_BUILD)/%.o)

.PHONY: fuzz fuzz-seeds $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ_BUILD)/bin/% fuzz-seeds
	$< $(FUZZ_BUILD)/corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 \
		-artifact_prefix=$(FUZZ_BUILD)/$*- -verbosity=0 -print_final_stats=1 -print_funcs=0

fuzz-seeds: install
	$(PYTHON) -m fuzz.seeds $(FUZZ_BUILD)/corpus

$(FUZZ_TARGETS:%=$(FUZZ_BUILD)/bin/%): $(FUZZ_BUILD)/bin/%: $(FUZZ_BUILD)/fuzz/%.o $(FUZZ_OBJECTS)
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ -o $@

$(FUZZ_BUILD)/%.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_TARGETS:%=$(FUZZ_BUILD)/fuzz/%.d)
