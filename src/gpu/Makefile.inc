# The GPU plug-ins. Each compiles kernels.cu with its own compiler.
EXTRA_DIST += src/gpu/kernels.cu src/gpu/kernels.hpp
CLEANFILES += src/gpu/*/kernels.lo src/gpu/hip/.libs/*.o
plugin_headers = $(public_headers) src/gpu/kernels.hpp src/gpu/stream_op.hpp src/gpu/gpu.hpp src/gpu/queues.hpp src/memory/backing.hpp
compile_kernels = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(LIBTOOL) $(AM_V_lt) --tag=CXX --mode=compile

if HAVE_CUDA
platforms += cuda
pkglib_LTLIBRARIES += kshmem_cuda.la
kshmem_cuda_la_SOURCES = src/gpu/cuda/copier.cpp src/gpu/cuda/device.cpp src/gpu/cuda/driver.hpp src/gpu/cuda/launcher.hpp src/gpu/cuda/queues.cpp \
  src/gpu/cuda/links.cpp src/gpu/cuda/links.hpp $(plugin_version)
kshmem_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
kshmem_cuda_la_LIBADD = src/gpu/cuda/kernels.lo -lcuda -lcudart_static -ldl -lrt
kshmem_cuda_la_LDFLAGS = $(plugin_flags) $(CUDA_LDFLAGS)
src/gpu/cuda/kernels.lo: src/gpu/kernels.cu $(plugin_headers)
	$(compile_kernels) $(NVCC) --forward-unknown-to-host-compiler -std=c++17 -O2 -fvisibility=hidden $(cuda_warnings) \
	  $(foreach sm,$(CUDA_ARCH),-gencode 'arch=compute_$(sm),code=[sm_$(sm),compute_$(sm)]') $(AM_CPPFLAGS) -c $< -o $@
endif

if HAVE_HIP
platforms += hip
pkglib_LTLIBRARIES += kshmem_hip.la
hip_sources = src/gpu/hip/copier.cpp src/gpu/hip/device.cpp src/gpu/hip/ipc_heap.hpp src/gpu/hip/runtime.hpp $(plugin_version)
kshmem_hip_la_SOURCES = $(hip_sources)
kshmem_hip_la_CPPFLAGS = $(AM_CPPFLAGS) $(HIP_CPPFLAGS)
kshmem_hip_la_LIBADD = src/gpu/hip/kernels.lo $(HIP_LIBS)
kshmem_hip_la_LDFLAGS = $(plugin_flags)
src/gpu/hip/kernels.lo: src/gpu/kernels.cu $(plugin_headers)
	$(compile_kernels) $(HIPCC) -std=c++17 -O2 $(hip_warnings) $(HIP_ARCH:%=--offload-arch=%) $(AM_CPPFLAGS) -x hip -c $< -o $@
endif

if HAVE_CPU
platforms += cpu
lib_LTLIBRARIES += libkshmem_cpu.la
libkshmem_cpu_la_SOURCES = \
  src/gpu/cpu/multiprocessor.cpp \
  src/gpu/cpu/multiprocessor.hpp \
  src/gpu/cpu/runtime.cpp \
  src/gpu/cpu/stream.cpp \
  src/gpu/cpu/stream.hpp
libkshmem_cpu_la_CPPFLAGS = $(AM_CPPFLAGS) $(BOOST_CPPFLAGS)
libkshmem_cpu_la_LIBADD = libdiagnostics.la $(BOOST_LIBS)
libkshmem_cpu_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/api/libkshmem.map -Wl,-z,nodelete

# It names libkshmem_cpu by hand and looks for it beside and above itself, so that the installed tree can be moved.
pkglib_LTLIBRARIES += kshmem_cpu.la
kshmem_cpu_la_SOURCES = src/gpu/cpu/device.cpp src/gpu/cpu/queues.cpp src/gpu/cpu/queues.hpp \
  src/memory/host_backing.cpp src/memory/shared_memory.cpp $(plugin_version)
kshmem_cpu_la_CPPFLAGS = $(AM_CPPFLAGS)
kshmem_cpu_la_LIBADD = src/gpu/cpu/kernels.lo
kshmem_cpu_la_LDFLAGS = $(plugin_flags) -Wl,.libs/libkshmem_cpu.so -Wl,-rpath,'$$ORIGIN:$$ORIGIN/..'
EXTRA_kshmem_cpu_la_DEPENDENCIES = libkshmem_cpu.la
src/gpu/cpu/kernels.lo: src/gpu/kernels.cu $(plugin_headers)
	$(compile_kernels) $(CXXCOMPILE) -DKSHMEM_CPU_KERNELS -x c++ -c $< -o $@
endif
