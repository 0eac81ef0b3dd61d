# Programs, unit tests and job tables are found by their folders, so a new one needs no line here.
found = $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/test/,$(1))))
EXTRA_DIST += test/gpu-suite test/pytorch-suite test/soft-roce test/jobs test/tools test/released test/fakes test/hip-on-nvidia \
  $(call found,unit/*.?pp $(foreach type,c cpp cu h hpp,programs/*.$(type) programs/*/*.$(type)))

kernel_tests = $(basename $(call found,programs/*.cu programs/random/*.cu programs/nvshmem/*.cu))
cuda_tests = $(basename $(call found,programs/cuda/*.cu))
host_tests = $(addprefix host/,$(basename $(call found,programs/host/*.c released/*.c)) test/programs/host/mixed-second)
released_examples = $(basename $(call found,released/examples/*.cu released/examples/*/*.cu))
released_host_examples = $(addprefix host/,$(basename $(call found,released/examples/*.c released/examples/*/*.c)))
test_headers = $(call found,programs/*.h programs/*.hpp programs/*/*.h programs/*/*.hpp)
if HAVE_MPI
unbuildable =
else
unbuildable = %/nvshmem/by_mpi
endif

if HAVE_MLX5
mlx5_model = host/fake-mlx5.so host/mlx5-model host/test-mlx5-model
endif

# Their jobs need more PEs or other NICs than a machine with a GPU is sure to have.
never_run = $(foreach gpu,cuda hip,$(addprefix $(gpu)/test/programs/,wide_teams wide_locks rdma))

# Everything that the jobs run, for one platform.
programs_for = $(host_examples) $(host_tests) $(released_host_examples) $(filter-out $(unbuildable) $(never_run), \
  $(addprefix $(1)/,$(kernel_tests) $(example_names) $(released_examples) test/programs/linking/main \
    $(if $(filter cuda,$(1)),$(cuda_tests) examples/jacobi-rdc examples/moe-rdc test/programs/transfers-rdc \
      test/programs/cuda/loaded_early src/tools/bench/bench-rdc)))
$(host_tests) $(foreach platform,$(platforms),$(addprefix $(platform)/,$(kernel_tests) $(cuda_tests))): $(test_headers)
cuda/test/programs/transfers-rdc: $(test_headers)
cuda/src/tools/bench/bench-rdc: $(bench_sources)
cpu/test/%: cpu_level = -O1
%/nvshmem/by_mpi: extra_flags = $(MPI_CFLAGS) $(filter -L% -l%,$(MPI_LIBS))
%/cuda/driver: extra_flags = $(CUDA_LDFLAGS) -lcuda -lnvrtc
%/cuda/exclusive: extra_flags = -Xlinker --export-dynamic
# The host's compiler builds it, so that it has no kernels when it starts.
cuda/test/programs/cuda/loaded_early: test/programs/cuda/loaded_early.cpp $(public_headers) $(test_headers) | bin/oshc++ libkshmem.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshc++ $(warnings) $(CUDA_CPPFLAGS) $< -o $@ $(CUDA_LDFLAGS) -lcuda -lnvrtc

cuda/%-rdc: %.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES)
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
cuda-programs: all $(mlx5_model) $(call programs_for,cuda)
hip-programs: all $(mlx5_model) $(call programs_for,hip)

compile_c = $(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshcc -std=c11 -pthread -fPIE -pie $(warnings) $< -o $@ $(LDFLAGS)
host/%: %.c $(public_headers) | bin/oshcc libkshmem.la
	$(compile_c)
host/%-second: %.c $(public_headers) | bin/oshcc libkshmem.la
	$(compile_c) -DSECOND

fakes = host/gdrcopy/libgdrapi.so.2 host/fake-hosts.so
if HAVE_OFI
fakes += host/fake-fabric.so host/fake-cxi-triggers.so
endif
if HAVE_CUDA
fakes += host/fake-profiler.so
endif
host/fake-profiler.so: test/fakes/profiler.cpp
host/fake-fabric.so: test/fakes/fabric.cpp test/fakes/nic.hpp test/fakes/providers.hpp test/fakes/preload.hpp
host/fake-cxi-triggers.so: test/fakes/cxi_triggers.cpp test/fakes/preload.hpp
host/gdrcopy/libgdrapi.so.2: test/fakes/gdrapi.cpp
host/fake-hosts.so: test/fakes/hosts.cpp test/fakes/rank.hpp test/fakes/ranges.hpp
$(fakes):
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CXXCOMPILE) $(OFI_CFLAGS) $(CUDA_CPPFLAGS) -shared -fPIC $(filter %.cpp,$^) -o $@ -ldl

# The model of an mlx5 NIC: the library that PEs preload, the NIC's process, and the model's own test.
mlx5_cuda = $(if $(filter cuda,$(platforms)),-DFAKE_MLX5_CUDA $(CUDA_CPPFLAGS))
mlx5_sources = $(filter-out %/main.cpp $(if $(mlx5_cuda),,%/cuda.cpp),$(call found,fakes/mlx5/*.cpp))
# As one translation unit, which builds in half the time.
compile_together = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(CXXCOMPILE) $(MLX5_CFLAGS) \
  $(addprefix -include ,$(filter %.cpp,$^)) -x c++ /dev/null -o $@
with_mlx5_model = -L$(@D) -l:fake-mlx5.so -Wl,-rpath,'$$ORIGIN'
host/fake-mlx5.so: $(mlx5_sources) $(call found,fakes/mlx5/*.hpp fakes/ran*.hpp)
	$(compile_together) $(mlx5_cuda) -shared -fPIC -Wl,--no-as-needed $(MLX5_LIBS) -libverbs -ldl
host/mlx5-model: test/fakes/mlx5/main.cpp host/fake-mlx5.so
	$(compile_together) $(with_mlx5_model)
host/test-mlx5-model: $(call found,programs/mlx5_model/*) $(kshmem_mlx5_la_SOURCES) host/fake-mlx5.so | host/mlx5-model
	$(compile_together) -O0 $(with_mlx5_model) -libverbs -ldl

# A GPU plug-in with the CPU platform's kernels, under that platform's name, beside a copy of the library.
fake_gpus = $(if $(filter-out cpu,$(platforms)),cpu/test/programs/machines/layout) \
  $(patsubst %,host/fake-%/kshmem_cpu.so,$(filter-out cpu,$(platforms)))
cpu/test/programs/machines/layout: extra_flags = -ldl
cpu/test/programs/machines/layout: $(test_headers) test/fakes/cuda/traffic.hpp test/fakes/rank.hpp
link_fake_gpu = $(AM_V_GEN)$(MKDIR_P) $(@D) && cp .libs/libkshmem.so.0 $(@D) && ln -sf ../../.libs/kshmem_ofi.so $(@D) && \
  $(CXXCOMPILE) -O0 -shared -fPIC -Wl,--no-undefined $(filter %.cpp,$^) src/gpu/$(1)/.libs/kshmem_$(1)_la-*.o \
    src/support/.libs/kshmem_$(1)_la-*.o src/gpu/cpu/.libs/kernels.o .libs/libkshmem_cpu.so -ldl -o $@
host/fake-hip/kshmem_cpu.so: test/fakes/hip.cpp test/fakes/ranges.hpp $(kshmem_hip_la_OBJECTS) $(lib_LTLIBRARIES) kshmem_cpu.la
	$(call link_fake_gpu,hip) $(HIP_CPPFLAGS)
host/fake-cuda/kshmem_cpu.so: $(call found,fakes/cuda/* fakes/ran*.hpp) $(kshmem_cuda_la_OBJECTS) $(lib_LTLIBRARIES) kshmem_cpu.la
	$(call link_fake_gpu,cuda) $(CUDA_CPPFLAGS) && ln -sf $(@F) $(@D)/libnvidia-ml.so.1

# What test/jobs/tables/soft-roce.toml runs.
.PHONY: soft-roce-programs
soft-roce-programs: all test/contract $(mlx5_model) cpu/examples/ring cpu/examples/offload/server host/examples/offload/client \
  $(addprefix host/test/programs/host/,forks variables) \
  $(addprefix cpu/test/programs/,rdma gda transfers atomics ordering collectives random/program)

check_PROGRAMS = test/contract
test_contract_SOURCES = test/programs/contract.cpp
test_contract_LDADD = libcore.la

unit_objects = $(patsubst %.cpp,%.o,$(call found,unit/*.cpp))
# Criterion's macros leave most fields of their structs to be zeroed.
$(unit_objects): %.o: %.cpp
	$(AM_V_CXX)$(MKDIR_P) $(@D) && $(CXXCOMPILE) $(CRITERION_CFLAGS) -fvisibility=default -Wno-missing-field-initializers \
	  -MMD -MP -c $< -o $@
-include $(unit_objects:.o=.d)
test/suite: $(unit_objects) libcore.la
	$(AM_V_CXXLD)$(CXXLINK) $^ $(CRITERION_LIBS) $(LIBS)
CLEANFILES += test/suite $(unit_objects) $(unit_objects:.o=.d)

.PHONY: check-units
if HAVE_CRITERION
check-units: test/suite
	test/suite
else
check-units:
	@echo 'skipped the unit tests: this build has no Criterion' && test -z "$$KSHMEM_TEST_NO_SKIP"
endif

check-local: check-units $(check_PROGRAMS) $(fakes) $(mlx5_model) \
  $(if $(filter cpu,$(platforms)),cpu-programs $(fake_gpus),$(host_tests))
	$(srcdir)/test/jobs/run cpu --quick --junit test/results.xml '*' 'checks/*'
CLEANFILES += test/results.xml
