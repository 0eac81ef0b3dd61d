EXTRA_DIST += transports/transport.hpp

if HAVE_OFI
pkglib_LTLIBRARIES += kshmem_ofi.la
kshmem_ofi_la_SOURCES = transports/ofi/endpoint.cpp transports/ofi/fabric.cpp transports/ofi/fabric.hpp $(plugin_version)
kshmem_ofi_la_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS)
kshmem_ofi_la_LIBADD = $(OFI_LIBS)
kshmem_ofi_la_LDFLAGS = $(plugin_flags)
endif
