include_HEADERS = include/shmem.h include/shmemx.h include/pshmem.h \
  include/nvshmem.h include/nvshmemx.h include/nvshmem_host.h
nvhostdir = $(includedir)/host
nvhost_HEADERS = include/host/nvshmem_api.h include/host/nvshmemx_api.h \
  include/host/nvshmem_coll_api.h include/host/nvshmemx_coll_api.h include/host/nvshmem_macros.h
nvdevicedir = $(includedir)/device
nvdevice_HEADERS = include/device/nvshmem_defines.h include/device/nvshmemx_defines.h \
  include/device/nvshmem_coll_defines.cuh include/device/nvshmemx_coll_defines.cuh \
  include/device/nvshmem_device_macros.h include/device/nvshmemx_collective_launch_apis.h
nvversiondir = $(includedir)/non_abi
nvversion_HEADERS = include/non_abi/nvshmem_version.h include/non_abi/nvshmemx_error.h
nvcapidir = $(includedir)/c_api
nvcapi_HEADERS = include/c_api/nvshmem_api.h include/c_api/nvshmemx_api.h include/c_api/nvshmem_coll_api.h \
  include/c_api/nvshmemx_coll_api.h include/c_api/nvshmem_types.h include/c_api/nvshmemx_status.h \
  include/c_api/nvshmemx_uniqueid.h include/c_api/nvshmem_version.h include/c_api/nvshmem_macros.h \
  include/c_api/nvshmem_api_constants.h include/c_api/nvshmem_api_macros.h include/c_api/nvshmemx_collective_launch_apis.h
nvcppapidir = $(includedir)/cpp_api
nvcppapi_HEADERS = include/cpp_api/nvshmem_tensor.hpp include/cpp_api/nvshmemx_tile_api.hpp
nvtiledir = $(includedir)/device/tile
nvtile_HEADERS = include/device/tile/nvshmemx_tile_api.hpp include/device/tile/nvshmemx_tile_api_defines.cuh
nvcommondir = $(includedir)/device_host
nvcommon_HEADERS = include/device_host/nvshmem_common.cuh include/device_host/nvshmem_types.h \
  include/device_host/nvshmem_tensor.h
nvconstantsdir = $(includedir)/device_host_transport
nvconstants_HEADERS = include/device_host_transport/nvshmem_constants.h
nvuniqueiddir = $(includedir)/bootstrap_device_host
nvuniqueid_HEADERS = include/bootstrap_device_host/nvshmem_uniqueid.h
mppincludedir = $(includedir)/mpp
mppinclude_HEADERS = include/mpp/shmem.h include/mpp/shmemx.h include/mpp/pshmem.h
kshmeminclude_HEADERS = \
  include/kshmem/added_types.h \
  include/kshmem/compat_includes.h \
  include/kshmem/calls.h \
  include/kshmem/errors.h \
  include/kshmem/families.h \
  include/kshmem/forms.h \
  include/kshmem/generics.h \
  include/kshmem/hooks.h \
  include/kshmem/launch.hpp \
  include/kshmem/locks.hpp \
  include/kshmem/nvshmem_calls.h \
  include/kshmem/nvshmem_launch.hpp \
  include/kshmem/nvshmem_routes.hpp \
  include/kshmem/nvshmem_tiles.hpp \
  include/kshmem/nvshmem_types.h \
  include/kshmem/overloads.h \
  include/kshmem/plans.h \
  include/kshmem/remote.h \
  include/kshmem/shims.h \
  include/kshmem/tables.h \
  include/kshmem/types.h \
  include/kshmem/version.h
