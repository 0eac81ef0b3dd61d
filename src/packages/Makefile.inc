# How other builds find kshmem. All paths are relative to these files, so the installed tree can be moved.
EXTRA_DIST += $(addprefix src/packages/,kshmem.pc.in kshmem-cpu.pc.in kshmemConfig.cmake.in kshmemConfigVersion.cmake.in \
  spack/package.py)
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = install/kshmem.pc
if HAVE_CPU
pkgconfig_DATA += install/kshmem-cpu.pc
endif
cmakedir = $(libdir)/cmake/kshmem
cmake_DATA = install/kshmemConfig.cmake install/kshmemConfigVersion.cmake

from_libdir = $(shell realpath -ms --relative-to='$(libdir)' '$(1)')
fill_in_package = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@VERSION[@]|$(VERSION)|' -e 's|@platforms[@]|$(platforms)|' \
  -e 's|@include_from_lib[@]|$(call from_libdir,$(includedir))|' -e 's|@bin_from_lib[@]|$(call from_libdir,$(bindir))|' $< >$@
install/%.pc: src/packages/%.pc.in Makefile
	$(fill_in_package)
install/%.cmake: src/packages/%.cmake.in Makefile
	$(fill_in_package)
