ACLOCAL_AMFLAGS = -I m4

warnings = -Wall -Wextra
cuda_warnings = --compiler-options=-Wall,-Wextra
if WERROR
warnings += -Werror
cuda_warnings += -Werror all-warnings
endif
hip_warnings = $(warnings)
cpu_warnings = $(warnings)

AM_CPPFLAGS = -I$(srcdir)
AM_CXXFLAGS = -std=c++20 -pthread -fvisibility=hidden $(warnings)

lib_LTLIBRARIES =
noinst_LTLIBRARIES =
pkglib_LTLIBRARIES =
platforms =
CLEANFILES =
noinst_DATA =
EXTRA_DIST = README.md autogen.sh quickstart build-aux/install-packages build-aux/draw-speed build-aux/find-amd-gpus docs

plugin_version = src/support/plugin_version.cpp
plugin_flags = -module -avoid-version -Wl,--no-undefined
public_headers = $(include_HEADERS) $(kshmeminclude_HEADERS) $(nobase_kshmeminclude_HEADERS)

# PLATFORM/PATH is the program PATH.cu, built by the build tree's oshc++ as a user would build it.
compile_for = $(AM_V_GEN)$(MKDIR_P) $(@D) && bin/oshc++ --gpu=$(1) -std=c++17 $($(1)_warnings) $< -o $@ $(extra_flags)
cpu/%: %.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES) $(pkglib_LTLIBRARIES)
	$(call compile_for,cpu) $(cpu_level) $(LDFLAGS)
cuda/%: %.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES) $(pkglib_LTLIBRARIES)
	$(call compile_for,cuda) $(cuda_level)
hip/%: %.cu $(public_headers) | bin/oshc++ $(lib_LTLIBRARIES) $(pkglib_LTLIBRARIES)
	$(call compile_for,hip) $(hip_level)
cpu_level = -O2
cuda_level ?= -O2
hip_level ?= -O2

clean-local:
	rm -rf bin install cpu cuda hip host

include include/Makefile.inc
include device/Makefile.inc
include device/bitcode/Makefile.inc
include transports/Makefile.inc
include src/Makefile.inc
include src/gpu/Makefile.inc
include src/tools/Makefile.inc
include src/nvshmem/Makefile.inc
include src/packages/Makefile.inc
include python/Makefile.inc
include examples/Makefile.inc
include test/Makefile.inc
include man/Makefile.inc
