# `make examples` builds these into PLATFORM/examples, for each platform that is configured, and C into host/examples.
example_names = $(addprefix examples/,ring gups jacobi pingpong halo3d moe offload/server)
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/ring.cu examples/gups.cu examples/jacobi.cu examples/pingpong.cu examples/halo3d.cu \
  examples/moe.cu examples/common.hpp
offloaddir = $(examplesdir)/offload
dist_offload_DATA = examples/offload/server.cu examples/offload/client.c examples/offload/matrices.h

example_programs = $(foreach platform,$(platforms),$(example_names:%=$(platform)/%))
$(example_programs): examples/common.hpp
host/examples/offload/client $(platforms:%=%/examples/offload/server): examples/offload/matrices.h
.PHONY: examples
examples: $(example_programs) host/examples/offload/client
