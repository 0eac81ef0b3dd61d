# The Python package is built by pip, which comes back here for the runtime.
EXTRA_DIST += python/pyproject.toml python/CMakeLists.txt python/native python/src python/test

# `make python-runtime runtime=FOLDER` fills FOLDER with what a wheel holds. A wheel can have no links, and it has no
# library under NVSHMEM's names, which PyTorch would take for its own.
staged = $(abs_builddir)/install/staged
.PHONY: python-runtime
python-runtime:
	test -n '$(runtime)' && rm -rf '$(staged)' '$(runtime)' && $(MKDIR_P) '$(runtime)'/lib/kshmem
	$(MAKE) $(AM_MAKEFLAGS) $(unity_objects) DESTDIR='$(staged)' install-binSCRIPTS install-libLTLIBRARIES \
	  install-pkglibLTLIBRARIES install-data -o install-man -o install-data-local >/dev/null
	cp -R '$(staged)$(bindir)' '$(runtime)/bin' && rm '$(runtime)/bin/kshmem-bench' '$(runtime)/bin/kshmem-check'
	cp -R '$(staged)$(includedir)' '$(runtime)/include'
	cd '$(staged)$(libdir)' && for file in *.so.0 *.bc kshmem/*.so; do \
	  test ! -e "$$file" || cp -L "$$file" '$(runtime)/lib/'"$$file" || exit; \
	done
	cd '$(runtime)/lib' && for file in *.so.0; do echo "INPUT($$file)" >"$${file%.0}" || exit; done
	rm -rf '$(staged)'
