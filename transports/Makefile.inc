EXTRA_DIST += transports/transport.hpp transports/deferred.hpp transports/device_memory.hpp transports/gda.hpp

if HAVE_OFI
pkglib_LTLIBRARIES += kshmem_ofi.la
kshmem_ofi_la_SOURCES = transports/ofi/connections.cpp transports/ofi/connections.hpp transports/ofi/domain.cpp \
  transports/ofi/domain.hpp transports/ofi/transfers.cpp transports/ofi/transfers.hpp \
  transports/ofi/endpoint.cpp transports/ofi/fabric.cpp transports/ofi/fabric.hpp \
  transports/ofi/cxi.hpp transports/ofi/deferred.cpp transports/ofi/port.cpp transports/ofi/port.hpp \
  transports/ofi/regions.cpp transports/ofi/regions.hpp transports/ofi/sweeper.cpp transports/ofi/sweeper.hpp \
  $(plugin_version)
kshmem_ofi_la_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS)
kshmem_ofi_la_LIBADD = $(OFI_LIBS)
kshmem_ofi_la_LDFLAGS = $(plugin_flags)
endif

if HAVE_UCX
pkglib_LTLIBRARIES += kshmem_ucx.la
kshmem_ucx_la_SOURCES = transports/ucx/context.cpp transports/ucx/context.hpp transports/ucx/devices.cpp \
  transports/ucx/devices.hpp transports/ucx/handles.hpp transports/ucx/nic_atomics.cpp transports/ucx/nic_atomics.hpp \
  transports/ucx/worker.cpp $(plugin_version)
kshmem_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS:-I%=-isystem %)
kshmem_ucx_la_LIBADD = $(UCX_LIBS)
kshmem_ucx_la_LDFLAGS = $(plugin_flags)
endif

if HAVE_MLX5
pkglib_LTLIBRARIES += kshmem_mlx5.la
kshmem_mlx5_la_SOURCES = transports/mlx5/command.hpp transports/mlx5/handles.hpp transports/mlx5/nic.cpp \
  transports/mlx5/port.cpp transports/mlx5/port.hpp $(plugin_version)
kshmem_mlx5_la_CPPFLAGS = $(AM_CPPFLAGS) $(MLX5_CFLAGS)
kshmem_mlx5_la_LIBADD = $(MLX5_LIBS) -libverbs
kshmem_mlx5_la_LDFLAGS = $(plugin_flags)
endif
