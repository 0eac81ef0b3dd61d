# The names under which NVSHMEM programs look for their libraries, their CMake package and their launcher.
EXTRA_DIST += src/nvshmem/NVSHMEMConfig.cmake.in
nvshmemcmakedir = $(libdir)/cmake/nvshmem
nvshmemcmake_DATA = install/NVSHMEMConfig.cmake
dist_nvshmemcmake_DATA = src/nvshmem/NVSHMEMConfigVersion.cmake
install/NVSHMEMConfig.cmake: src/nvshmem/NVSHMEMConfig.cmake.in Makefile
	$(fill_in_package)

# The device library is header-only. Its archive holds one empty object, since nvlink warns of one that holds none.
noinst_DATA += install/libnvshmem_device.a
install/libnvshmem_device.a:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -x c -c /dev/null -o install/empty.o && $(AR) rcs $@ install/empty.o

EXTRA_DIST += src/nvshmem/archive.c
noinst_DATA += install/libnvshmem.a
install/libnvshmem.a: src/nvshmem/archive.c libkshmem.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	  $(NM) -D --defined-only .libs/libkshmem.so | sed -n 's/^[0-9a-f]* [TW] \([^@]*\).*/EXPORTED(\1)/p' >install/exports.h && \
	  $(CC) $(warnings) -fPIC -Iinstall -DKSHMEM_EXPORTS='"exports.h"' -c $< -o install/archive.o && $(AR) rcs $@ install/archive.o

nvshmem_links = libnvshmem.so libnvshmem_host.so libnvshmem_host.so.3
install-exec-hook: install/libnvshmem_device.a install/libnvshmem.a
	$(INSTALL_DATA) $^ '$(DESTDIR)$(libdir)'
	cd '$(DESTDIR)$(libdir)' && for name in $(nvshmem_links); do ln -sf libkshmem.so.0 $$name || exit; done
	ln -sf oshrun '$(DESTDIR)$(bindir)/nvshmrun'
uninstall-hook:
	rm -f $(addprefix '$(DESTDIR)$(libdir)'/,$(nvshmem_links) libnvshmem_device.a libnvshmem.a) \
	  '$(DESTDIR)$(bindir)/nvshmrun'
