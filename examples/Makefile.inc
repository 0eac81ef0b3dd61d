# `make examples` builds these into PLATFORM/examples, for each platform that is configured.
example_names = $(addprefix examples/,ring gups jacobi pingpong halo3d moe)
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/ring.cu examples/gups.cu examples/jacobi.cu examples/pingpong.cu examples/halo3d.cu \
  examples/moe.cu examples/common.hpp

example_programs = $(foreach platform,$(platforms),$(example_names:%=$(platform)/%))
$(example_programs): examples/common.hpp
.PHONY: examples
examples: $(example_programs)
