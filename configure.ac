AC_PREREQ([2.69])
AC_INIT([kshmem], [0.1.0])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_LANG([C++])
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_MSG_CHECKING([whether $CXX has C++20])
kshmem_saved_flags=$CXXFLAGS
CXXFLAGS="$CXXFLAGS -std=c++20"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <atomic>
#include <thread>]], [[int i = 0; std::atomic_ref(i).store(1); std::jthread thread;]])],
  [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); AC_MSG_ERROR([kshmem needs a C++20 compiler, such as g++ 11 or later])])
CXXFLAGS=$kshmem_saved_flags

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

KSHMEM_WITH([pmix], [PMIx, which starts jobs (required)])
with_pmix=yes
KSHMEM_PACKAGE([pmix], [pmix >= 3], [its development package (libpmix-dev)])

KSHMEM_WITH([ofi], [libfabric, for the proxy path and for jobs on several nodes])
KSHMEM_PACKAGE([ofi], [libfabric >= 1.14], [libfabric 1.14 or later (libfabric-dev)])

KSHMEM_WITH([ucx], [UCX, for the same])
KSHMEM_PACKAGE([ucx], [ucx >= 1.12], [UCX 1.12 or later (libucx-dev)])

KSHMEM_WITH([mlx5], [rdma-core's mlx5 library, with which kernels drive a ConnectX NIC])
KSHMEM_PACKAGE([mlx5], [libmlx5 >= 1.24.44], [rdma-core 44 or later (libibverbs-dev)])

KSHMEM_WITH([hwloc], [hwloc, which finds the network device nearest the GPU (required)])
with_hwloc=yes
KSHMEM_PACKAGE([hwloc], [hwloc >= 2], [its development package (libhwloc-dev)])

KSHMEM_WITH([mpi], [MPI, for NVSHMEM programs that start from a communicator])
KSHMEM_COMPILER([mpi], [MPICC], [mpicc], [${MPI_HOME:-/usr}])
AS_IF([test "$have_mpi" = yes], [
  AC_MSG_CHECKING([whether $MPICC links a program])
  printf '#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n' >conftest.c
  "$MPICC" conftest.c -o conftest >&AS_MESSAGE_LOG_FD 2>&1 || have_mpi=no MPICC=
  AC_MSG_RESULT([$have_mpi])
  for kshmem_word in `"$MPICC" -show 2>/dev/null`; do
    case $kshmem_word in
      -I*) MPI_CFLAGS="$MPI_CFLAGS -isystem ${kshmem_word@%:@-I}" ;;
      -L* | -l* | -Wl,*) MPI_LIBS="$MPI_LIBS $kshmem_word" ;;
    esac
  done
])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
KSHMEM_OUTCOME([mpi], [an mpicc that works (libopenmpi-dev)])

KSHMEM_WITH([criterion], [Criterion, for the unit tests])
KSHMEM_PACKAGE([criterion], [criterion], [its development package (libcriterion-dev)])

KSHMEM_WITH([cpu], [the CPU platform; DIR is the prefix of Boost.Context])
have_cpu=no
AS_IF([test "$with_cpu" != no], [
  AC_SUBST([BOOST_CPPFLAGS], [${cpu_dir:+-I$cpu_dir/include}])
  AC_SUBST([BOOST_LIBS], ["${cpu_dir:+-L$cpu_dir/lib -R$cpu_dir/lib} -lboost_context"])
  kshmem_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $BOOST_CPPFLAGS"
  AC_CHECK_HEADER([boost/context/fiber.hpp], [have_cpu=yes])
  CPPFLAGS=$kshmem_saved_flags
])
KSHMEM_OUTCOME([cpu], [Boost.Context (libboost-context-dev)])

KSHMEM_WITH([cuda], [the CUDA toolkit, 12.3 or later])
KSHMEM_COMPILER([cuda], [NVCC], [nvcc], [${CUDA_HOME:-/usr/local/cuda}])
AC_ARG_VAR([CUDA_ARCH], [compute capabilities to build for, such as "80 90"; by default those of this machine's GPUs])
CUDA_ARCH=`echo "$CUDA_ARCH" | tr ",;" "  " | sed 's/sm_//g; s/\.//g'`
AS_IF([test "$have_cuda" = yes], [
  AC_MSG_CHECKING([for CUDA 12.3 or later])
  # nvcc knows where its toolkit is, also when it is reached through a link or a wrapper.
  cuda_root=`"$NVCC" --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p'`
  kshmem_saved_flags=$CPPFLAGS
  AC_SUBST([CUDA_CPPFLAGS], ["-isystem $cuda_root/include"])
  AC_SUBST([CUDA_LDFLAGS], ["-L$cuda_root/lib64 -L$cuda_root/lib64/stubs"])
  CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cuda.h>]], [[return CU_DEVICE_ATTRIBUTE_MPS_ENABLED;]])], [], [have_cuda=no NVCC=])
  CPPFLAGS=$kshmem_saved_flags
  AC_MSG_RESULT([$have_cuda])
  AS_IF([test -z "$CUDA_ARCH"], [
    CUDA_ARCH=`nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | grep -x '[[0-9]]*' | sort -u | xargs`
    : ${CUDA_ARCH:="80 90"}
  ])
])
KSHMEM_OUTCOME([cuda], [nvcc of CUDA 12.3 or later])

KSHMEM_WITH([hip], [HIP, 5.2 or later])
KSHMEM_COMPILER([hip], [HIPCC], [hipcc], [${ROCM_PATH:-/opt/rocm}])
AC_ARG_VAR([HIP_ARCH], [AMD GPUs to build for, such as "gfx90a gfx1030"; by default those of this machine])
HIP_ARCH=`echo "$HIP_ARCH" | tr ",;" "  "`
AC_ARG_VAR([HIP_CPPFLAGS], [how the host compiler finds HIP's headers; by default beside hipcc])
AC_ARG_VAR([HIP_LIBS], [how it links HIP's runtime; likewise])
AS_IF([test "$have_hip" = yes], [
  AS_IF([test -z "$HIP_ARCH"], [HIP_ARCH=`"$srcdir/build-aux/find-amd-gpus" "$HIPCC"`])
  hip_root=`dirname "$HIPCC"`/..
  AS_IF([test -z "$HIP_CPPFLAGS"], [
    HIP_CPPFLAGS=-D__HIP_PLATFORM_AMD__
    AS_IF([test ! "$hip_root" -ef /usr], [HIP_CPPFLAGS="$HIP_CPPFLAGS -isystem $hip_root/include"])
  ])
  AS_IF([test -z "$HIP_LIBS"], [
    HIP_LIBS=-lamdhip64
    AS_IF([test -f "$hip_root/lib/libamdhip64.so"], [HIP_LIBS="-L$hip_root/lib -R$hip_root/lib $HIP_LIBS"])
  ])
  kshmem_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $HIP_CPPFLAGS"
  AC_CHECK_DECL([hipMemCreate], [], [have_hip=no HIPCC=], [#include <hip/hip_runtime_api.h>])
  CPPFLAGS=$kshmem_saved_flags
])
: ${HIP_ARCH:=gfx90a}
KSHMEM_OUTCOME([hip], [HIP 5.2 or later (hipcc and libamdhip64-dev)])

KSHMEM_WITH([bitcode], [the device calls as LLVM bitcode, for Triton; DIR is the prefix of clang])
KSHMEM_BITCODE

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([kshmem $PACKAGE_VERSION is configured:
  prefix        $prefix
  CUDA          $have_cuda${NVCC:+ (for $CUDA_ARCH)}
  HIP           $have_hip${HIPCC:+ (for $HIP_ARCH)}
  CPU platform  $have_cpu
  bitcode       $have_bitcode
  libfabric     $have_ofi
  UCX           $have_ucx
  mlx5          $have_mlx5
  MPI           $have_mpi
  unit tests    $have_criterion])
