# KSHMEM_WITH(name, description)
# Declares --with-name[=DIR]. Afterwards with_name is check, yes or no, and name_dir is DIR or empty.
AC_DEFUN([KSHMEM_WITH], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1@<:@=DIR@:>@], [$2])], [], [with_$1=check])
  $1_dir=
  AS_CASE([$with_$1], [check|yes|no], [], [$1_dir=$with_$1 with_$1=yes])
])

# KSHMEM_OUTCOME(name, what is missing)
# Expects have_name to be yes or no. An explicit request that cannot be met is an error.
AC_DEFUN([KSHMEM_OUTCOME], [
  AS_IF([test "$with_$1$have_$1" = yesno], [AC_MSG_ERROR([$1 is needed, but $2 was not found])])
  AM_CONDITIONAL(m4_toupper([HAVE_$1]), [test "$have_$1" = yes])
])

# KSHMEM_PACKAGE(name, pkg-config module, what to install)
# Sets NAME_CFLAGS and NAME_LIBS.
AC_DEFUN([KSHMEM_PACKAGE], [
  have_$1=no
  AS_IF([test "$with_$1" != no], [
    kshmem_saved_path=$PKG_CONFIG_PATH
    AS_IF([test -n "$$1_dir"], [PKG_CONFIG_PATH=$$1_dir/lib/pkgconfig:$$1_dir/lib64/pkgconfig:$PKG_CONFIG_PATH])
    export PKG_CONFIG_PATH
    PKG_CHECK_MODULES(m4_toupper([$1]), [$2], [have_$1=yes], [:])
    AS_IF([test -n "$$1_dir"], [m4_toupper([$1])_LIBS="$m4_toupper([$1])_LIBS -R`$PKG_CONFIG --variable=libdir "$2"`"])
    PKG_CONFIG_PATH=$kshmem_saved_path
  ])
  KSHMEM_OUTCOME([$1], [$3])
])

# KSHMEM_COMPILER(name, VARIABLE, program, usual folder)
AC_DEFUN([KSHMEM_COMPILER], [
  AC_ARG_VAR([$2], [the $3 to use])
  have_$1=no
  AS_IF([test "$with_$1" = no], [$2=], [
    AS_IF([test -n "$$1_dir"], [kshmem_path=$$1_dir/bin], [kshmem_path=$PATH:$4/bin])
    AC_PATH_PROG([$2], [$3], [], [$kshmem_path])
    AS_IF([test -n "$$2"], [have_$1=yes])
  ])
])

# KSHMEM_BITCODE
# Sets BITCODE_CXX to a clang that compiles for NVIDIA's GPUs, and BITCODE_TARGET to the flags for that. LLVM reads only
# the bitcode of releases before its own, so the oldest is taken, and none that is newer than Triton 3.6's.
AC_DEFUN([KSHMEM_BITCODE], [
  AC_ARG_VAR([BITCODE_CXX], [the clang++ that makes the bitcode, from 14 to 21])
  BITCODE_TARGET='-x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib -Wno-unknown-cuda-version'
  AC_SUBST([BITCODE_TARGET], ["$BITCODE_TARGET -Xclang -target-feature -Xclang +ptx70"])
  have_bitcode=no
  AS_IF([test "$with_bitcode" != no], [
    AC_MSG_CHECKING([for a clang that makes bitcode for NVIDIA GPUs])
    kshmem_names=${BITCODE_CXX:-${bitcode_dir:+$bitcode_dir/bin/clang++}}
    echo 'static_assert(__clang_major__ >= 14 && __clang_major__ <= 21, "");' >conftest.cu
    for BITCODE_CXX in ${kshmem_names:-`seq -f clang++-%g 15 21` clang++ clang++-14}; do
      AS_IF([$BITCODE_CXX $BITCODE_TARGET -emit-llvm -c conftest.cu -o conftest.bc >&AS_MESSAGE_LOG_FD 2>&1],
        [have_bitcode=yes; break])
    done
    rm -f conftest.cu conftest.bc
    AS_IF([test "$have_bitcode" = no], [BITCODE_CXX=])
    AC_MSG_RESULT([${BITCODE_CXX:-no}])
  ])
  KSHMEM_OUTCOME([bitcode], [a clang from 14 to 21 (clang-15)])
])
