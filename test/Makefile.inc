kernel_tests = $(addprefix test/programs/,transfers atomics ordering collectives misuse plans learning plan_misuse \
  absence discord unordered observed cycles remote_calls wavefronts random/program nvshmem/families nvshmem/by_id nvshmem/by_mpi)
cuda_tests = $(addprefix test/programs/cuda/,blocked costs graphs driver stopped trap)
test_headers = $(addprefix test/programs/,cases.h expect.h harness.hpp trouble.hpp nvshmem/forked.hpp nvshmem/ring.hpp random/script.hpp)
EXTRA_DIST += $(kernel_tests:%=%.cu) $(cuda_tests:%=%.cu) $(test_headers) \
  test/programs/linking/main.c test/programs/linking/part.cu

mixed = host/test/programs/host/mixed host/test/programs/host/mixed-second
# Everything that the jobs run, for one platform.
programs_for = $(host_examples) $(mixed) $(addprefix $(1)/,$(kernel_tests) $(example_names) test/programs/linking/main \
  $(if $(filter cuda,$(1)),$(cuda_tests) examples/jacobi-rdc examples/moe-rdc test/programs/transfers-rdc))
$(foreach platform,$(platforms),$(addprefix $(platform)/,$(kernel_tests) $(cuda_tests))): $(test_headers)
cpu/test/%: cpu_level = -O1
%/nvshmem/by_mpi: extra_flags = $(MPI_CFLAGS) $(filter -L% -l%,$(MPI_LIBS))
%/cuda/driver: extra_flags = $(CUDA_LDFLAGS) -lcuda -lnvrtc

cuda/%-rdc: %.cu $(public_headers) test/programs/harness.hpp | bin/oshc++ $(lib_LTLIBRARIES)
	$(call compile_for,cuda) $(cuda_level) -rdc=true

# On CUDA the library that is loaded late is built with -rdc, and the other without.
pic_cpu = -fPIC
pic_hip = -fPIC
pic_cuda = -Xcompiler -fPIC $(if $(findstring second,$@),-rdc=true)
%/test/programs/linking/libfirst.so: test/programs/linking/part.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES)
	$(call compile_for,$*) -shared $(pic_$*) -DPART=first_part
%/test/programs/linking/libsecond.so: test/programs/linking/part.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES)
	$(call compile_for,$*) -shared $(pic_$*) -DPART=second_part
$(platforms:%=%/test/programs/linking/main): %/main: test/programs/linking/main.c %/libfirst.so %/libsecond.so | bin/oshcc
	$(AM_V_GEN)bin/oshcc $(warnings) $< -o $@ -L$(@D) -lfirst -ldl -Wl,-rpath,'$$ORIGIN'

.PHONY: cpu-programs cuda-programs hip-programs
cpu-programs: all $(call programs_for,cpu)
cuda-programs: all $(call programs_for,cuda)
hip-programs: all $(call programs_for,hip)

host_tests = $(addprefix test/programs/host/,types setup deprecated)
EXTRA_DIST += $(host_tests:%=%.c) test/programs/host/mixed.c test/programs/host/harness.h test/gpu-suite test/jobs/run test/jobs/table.sh \
  test/jobs/amd.sh test/jobs/mixed.sh test/jobs/triggered.sh test/jobs/trouble.sh test/tools/diagnosis-checks.sh test/tools/read-trace.py \
  test/tools/checks test/tools/install-checks.sh test/tools/nvshmem-checks.sh test/tools/network-checks.sh test/tools/bench-checks.sh \
  test/tools/results-v1.json test/tools/fake-mps test/tools/registers test/tools/registers.cu \
  test/tools/fences.py test/tools/fences.cu
compile_c = $(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshcc -std=c11 -pthread -fPIE -pie $(warnings) $< -o $@ $(LDFLAGS)
host/%: %.c test/programs/host/harness.h $(public_headers) | bin/oshcc libkshmem.la
	$(compile_c)
host/%-second: %.c test/programs/host/harness.h $(public_headers) | bin/oshcc libkshmem.la
	$(compile_c) -DSECOND

fakes = host/fake-fabric.so host/fake-cxi-triggers.so host/gdrcopy/libgdrapi.so.2
EXTRA_DIST += test/fakes/fabric.cpp test/fakes/cxi_triggers.cpp test/fakes/preload.hpp test/fakes/gdrapi.cpp \
  test/fakes/profiler.cpp
if HAVE_CUDA
fakes += host/fake-profiler.so
endif
host/fake-profiler.so: test/fakes/profiler.cpp
host/fake-fabric.so: test/fakes/fabric.cpp test/fakes/preload.hpp
host/fake-cxi-triggers.so: test/fakes/cxi_triggers.cpp test/fakes/preload.hpp
host/gdrcopy/libgdrapi.so.2: test/fakes/gdrapi.cpp
$(fakes):
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CXXCOMPILE) $(OFI_CFLAGS) $(CUDA_CPPFLAGS) -shared -fPIC $(filter %.cpp,$^) -o $@ -ldl

# The HIP plug-in with the CPU platform's kernels, under that platform's name, beside a copy of the library.
EXTRA_DIST += test/fakes/hip.cpp test/hip-on-nvidia
if HAVE_HIP
fake_hip = host/fake-hip/kshmem_cpu.so
host/fake-hip/kshmem_cpu.so: test/fakes/hip.cpp $(lib_LTLIBRARIES) $(pkglib_LTLIBRARIES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp .libs/libkshmem.so.0 $(@D) && ln -sf ../../.libs/kshmem_ofi.so $(@D) && \
	  $(CXXCOMPILE) $(HIP_CPPFLAGS) -shared -fPIC -Wl,--no-undefined $< src/gpu/hip/.libs/kshmem_hip_la-*.o \
	    src/support/.libs/kshmem_hip_la-*.o src/gpu/cpu/.libs/kernels.o .libs/libkshmem_cpu.so -o $@
endif

can_check = $(and $(CRITERION_LIBS),$(OFI_LIBS),$(UCX_LIBS),$(MPICC),$(filter cpu,$(platforms)))
if HAVE_CRITERION
check_PROGRAMS = test/suite test/contract
test_contract_SOURCES = test/programs/contract.cpp
test_contract_LDADD = libcore.la
test_suite_SOURCES = test/unit/allocator.cpp test/unit/channel.cpp test/unit/formats.cpp test/unit/settings.cpp \
  test/unit/fair_queue.cpp test/unit/nic_affinity.cpp test/jobs/jobs.cpp
test_suite_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
# Criterion's macros leave most fields of their structs to be zeroed.
test_suite_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=default -Wno-missing-field-initializers
test_suite_LDADD = libcore.la $(CRITERION_LIBS)
endif

# Most jobs have more busy threads than a small machine has cores, so few run at a time. Those in trouble only wait.
check-local: $(check_PROGRAMS) $(if $(can_check),cpu-programs $(host_tests:%=host/%) $(fakes) $(fake_hip))
	@test -n '$(can_check)' || { echo 'make check needs Criterion, libfabric, UCX, MPI and Boost.Context; see ./configure --help'; exit 1; }
	KSHMEM_TEST_SOURCES='$(abs_srcdir)/test' test/suite --jobs 2 --filter '!(trouble/*)'
	KSHMEM_TEST_SOURCES='$(abs_srcdir)/test' test/suite --jobs 4 --filter 'trouble/*'
