# `make examples` builds these into PLATFORM/examples, for each platform that is configured, and C into host/examples.
example_names = $(addprefix examples/,ring gups jacobi pingpong halo3d moe offload/server \
  tutorial/2-signal tutorial/3-steps tutorial/4-persistent)
host_examples = host/examples/offload/client host/examples/tutorial/1-hello
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/ring.cu examples/gups.cu examples/jacobi.cu examples/pingpong.cu examples/halo3d.cu \
  examples/moe.cu examples/common.hpp
offloaddir = $(examplesdir)/offload
dist_offload_DATA = examples/offload/server.cu examples/offload/client.c examples/offload/matrices.h
tutorialdir = $(examplesdir)/tutorial
dist_tutorial_DATA = $(addprefix examples/tutorial/,1-hello.c 2-signal.cu 3-steps.cu 4-persistent.cu rod.hpp)
pythonexamplesdir = $(examplesdir)/python
dist_pythonexamples_DATA = $(addprefix examples/python/,allgather_matmul.py data_parallel.py moe.py)

example_programs = $(foreach platform,$(platforms),$(example_names:%=$(platform)/%))
$(example_programs): examples/common.hpp examples/tutorial/rod.hpp
host/examples/offload/client $(platforms:%=%/examples/offload/server): examples/offload/matrices.h
.PHONY: examples
examples: $(example_programs) $(host_examples)
