# The Python package is built by pip, which comes back here for the runtime.
EXTRA_DIST += python/pyproject.toml python/CMakeLists.txt python/native python/src python/test

# As core.lo does for the rest, this compiles the API's files as one. The exported names redefine each other's macros.
name_sources = $(filter %_names.cpp,$(libkshmem_la_SOURCES))
few_objects = libcore_la_OBJECTS=core.lo libkshmem_la_OBJECTS='api.lo $(name_sources:.cpp=.lo)'
CLEANFILES += api.cpp
api.lo: $(libkshmem_la_SOURCES) $(libcore_la_SOURCES) $(libdiagnostics_la_SOURCES) $(public_headers)
	$(AM_V_GEN)printf '#include "%s"\n' $(filter-out $(name_sources),$(filter %.cpp,$(libkshmem_la_SOURCES))) >api.cpp && \
	  $(LTCXXCOMPILE) -Wno-subobject-linkage -c api.cpp -o $@

# `make python-runtime runtime=FOLDER` fills FOLDER with what a wheel holds. A wheel can have no links, and it has no
# library under NVSHMEM's names, which PyTorch would take for its own.
staged = $(abs_builddir)/install/staged
.PHONY: python-runtime
python-runtime:
	test -n '$(runtime)' && rm -rf '$(staged)' '$(runtime)' && $(MKDIR_P) '$(runtime)'/lib/kshmem
	$(MAKE) $(AM_MAKEFLAGS) $(few_objects) DESTDIR='$(staged)' install-binSCRIPTS install-libLTLIBRARIES \
	  install-pkglibLTLIBRARIES install-data -o install-man -o install-data-local >/dev/null
	cp -R '$(staged)$(bindir)' '$(runtime)/bin' && rm '$(runtime)/bin/kshmem-bench' '$(runtime)/bin/kshmem-check'
	cp -R '$(staged)$(includedir)' '$(runtime)/include'
	cd '$(staged)$(libdir)' && for file in *.so.0 *.bc kshmem/*.so; do \
	  test ! -e "$$file" || cp -L "$$file" '$(runtime)/lib/'"$$file" || exit; \
	done
	cd '$(runtime)/lib' && for file in *.so.0; do echo "INPUT($$file)" >"$${file%.0}" || exit; done
	rm -rf '$(staged)'
