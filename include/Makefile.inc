include_HEADERS = include/shmem.h include/shmemx.h include/pshmem.h \
  include/nvshmem.h include/nvshmemx.h include/nvshmem_host.h
nvhostdir = $(includedir)/host
nvhost_HEADERS = include/host/nvshmem_api.h include/host/nvshmemx_api.h \
  include/host/nvshmem_coll_api.h include/host/nvshmemx_coll_api.h
nvdevicedir = $(includedir)/device
nvdevice_HEADERS = include/device/nvshmem_defines.h include/device/nvshmemx_defines.h \
  include/device/nvshmem_coll_defines.cuh include/device/nvshmemx_coll_defines.cuh
nvversiondir = $(includedir)/non_abi
nvversion_HEADERS = include/non_abi/nvshmem_version.h
mppincludedir = $(includedir)/mpp
mppinclude_HEADERS = include/mpp/shmem.h include/mpp/shmemx.h include/mpp/pshmem.h
kshmeminclude_HEADERS = \
  include/kshmem/added_types.h \
  include/kshmem/compat_includes.h \
  include/kshmem/calls.h \
  include/kshmem/families.h \
  include/kshmem/forms.h \
  include/kshmem/generics.h \
  include/kshmem/hooks.h \
  include/kshmem/launch.hpp \
  include/kshmem/locks.hpp \
  include/kshmem/nvshmem_calls.h \
  include/kshmem/nvshmem_launch.hpp \
  include/kshmem/nvshmem_types.h \
  include/kshmem/overloads.h \
  include/kshmem/plans.h \
  include/kshmem/remote.h \
  include/kshmem/shims.h \
  include/kshmem/tables.h \
  include/kshmem/types.h \
  include/kshmem/version.h
