# bin/ works from the build tree. The wrappers in install/ differ from those only in where they look.
EXTRA_DIST += src/tools/oshcc.in src/tools/kshmem-bench.in $(bench_sources)
compiler_wrappers = oshcc oshc++ oshcxx oshCC
bin_SCRIPTS = $(compiler_wrappers:%=install/%) install/kshmem-bench install/kshmem-check bin/oshrun bin/kshmem-info
noinst_SCRIPTS = $(compiler_wrappers:%=bin/%) bin/kshmem-bench bin/kshmem-check

relative_to_bindir = $(shell realpath -ms --relative-to='$(bindir)' '$(1)')
from_bindir = $$here/$(call relative_to_bindir,$(1))
library_from = -Xlinker -rpath -Xlinker '$$ORIGIN/$(shell realpath -ms --relative-to='$(1)' '$(libdir)')'
bin/%: include_folders = "$(abs_srcdir)/include" "$(abs_srcdir)"
bin/%: library_folder = $$here/../.libs
bin/kshmem-bench: program_pattern = $$here/../PLATFORM/src/tools/bench/bench
bin/kshmem-check: program_pattern = $$here/../PLATFORM/src/tools/check/trials
bin/%: compare_folder = $$here/$(shell realpath -m --relative-to=bin '$(srcdir)/src/tools/compare')
install/%: include_folders = "$(call from_bindir,$(includedir))"
install/%: library_folder = $(call from_bindir,$(libdir))
install/%: program_pattern = $(call from_bindir,$(pkglibexecdir))/$(@F:kshmem-%=%)-PLATFORM
install/%: compare_folder = $(call from_bindir,$(comparedir))

fill_in = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed \
  $(foreach name,VERSION CC CXX NVCC HIPCC CUDA_ARCH HIP_ARCH include_folders library_folder program_pattern compare_folder, \
    -e 's|@$(name)@|$($(name))|') \
  -e 's|@tool[@]|$(@F)|' -e 's|@language[@]|$(if $(filter oshcc,$(@F)),c,c++)|' $< >$@ && chmod +x $@
$(compiler_wrappers:%=bin/%) $(compiler_wrappers:%=install/%): src/tools/oshcc.in Makefile
	$(fill_in)
bin/kshmem-bench install/kshmem-bench bin/kshmem-check install/kshmem-check: src/tools/kshmem-bench.in Makefile
	$(fill_in)

# It is compiled as one file, which takes a fifth of the time, and needs none of the libraries.
oshrun_sources = src/tools/oshrun/main.cpp $(foreach name,command_line hosts job launcher mps system translation, \
  src/tools/oshrun/$(name).cpp src/tools/oshrun/$(name).hpp)
EXTRA_DIST += $(oshrun_sources)
bin/oshrun: $(oshrun_sources) src/bootstrap/environment.hpp src/support/descriptor.hpp src/support/error.hpp \
    src/support/text.hpp include/kshmem/version.h config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#include "%s"\n' $(filter %.cpp,$(oshrun_sources)) | \
	  $(CXXCOMPILE) -DKSHMEM_LIB_FROM_BIN='"$(call relative_to_bindir,$(libdir))"' $(LDFLAGS) -x c++ - -o $@

# Libtool would record the prefix in these programs. They look for the library relative to themselves instead.
EXTRA_DIST += src/tools/info.cpp src/tools/survey_json.hpp
survey_headers = src/tools/survey_json.hpp src/api/survey.hpp src/support/text.hpp
bin/kshmem-info: src/tools/info.cpp $(survey_headers) $(public_headers) | bin/oshc++ libkshmem.la
	$(AM_V_GEN)bin/oshc++ --no-rpath -std=c++20 $(warnings) $(CXXFLAGS) $(LDFLAGS) $< -o $@ \
	  $(call library_from,$(bindir)) -Xlinker -rpath -Xlinker '$$ORIGIN/../.libs'

bench_sources = $(addprefix src/tools/bench/,bench.cu exchange.hpp headline.hpp library.hpp meter.hpp nccl.hpp plans.hpp \
  stage.hpp sweeps.hpp traffic.hpp)
benches = $(platforms:%=%/src/tools/bench/bench)
$(benches): $(bench_sources)
in_libexec = --no-rpath $(call library_from,$(pkglibexecdir)) -Xlinker -rpath -Xlinker '$$ORIGIN/../../../../.libs'
$(benches): extra_flags = -ldl $(in_libexec)

# Only the trials have kernels, so the rest is compiled once for all platforms.
check_sources = $(addprefix src/tools/check/,main.cpp report.hpp trials.cu trials.hpp)
EXTRA_DIST += $(check_sources)
self_tests = $(platforms:%=%/src/tools/check/trials)
host/check.o: $(check_sources) $(survey_headers) $(public_headers) | bin/oshc++
	$(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshc++ -std=c++20 -fPIC $(warnings) -c $< -o $@
$(self_tests): host/check.o
$(self_tests): extra_flags = host/check.o $(in_libexec)

comparedir = $(pkgdatadir)/compare
dist_compare_DATA = src/tools/compare/__main__.py src/tools/compare/collect.py src/tools/compare/page.py \
  src/tools/compare/results.py src/tools/compare/table.py src/tools/compare/views.py
EXTRA_DIST += src/tools/bench/host.c src/tools/bench/calls.c src/tools/bench/rows.h
host/bench: src/tools/bench/host.c
host/bench-calls: src/tools/bench/calls.c
host/bench host/bench-calls: src/tools/bench/rows.h $(public_headers) | bin/oshcc libkshmem.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshcc -std=c11 -O2 $(warnings) $(filter %.c,$^) -o $@ $(LDFLAGS)
all-local: $(benches) $(self_tests) host/bench host/bench-calls

install-exec-local: $(benches) $(self_tests)
	$(MKDIR_P) '$(DESTDIR)$(pkglibexecdir)'
	for platform in $(platforms); do \
	  $(INSTALL_PROGRAM) $$platform/src/tools/bench/bench '$(DESTDIR)$(pkglibexecdir)'/bench-$$platform || exit; \
	  $(INSTALL_PROGRAM) $$platform/src/tools/check/trials '$(DESTDIR)$(pkglibexecdir)'/check-$$platform || exit; \
	done
uninstall-local: uninstall-calls
	rm -f '$(DESTDIR)$(pkglibexecdir)'/bench-* '$(DESTDIR)$(pkglibexecdir)'/check-*
