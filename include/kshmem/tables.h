/* The type tables. Each calls F(M, name, type) for its types. A table of "distinct" types has no two that are the same
 * to the compiler, as generic selection and overloading need; the full table adds the typedefs. */
#ifndef KSHMEM_TABLES_H
#define KSHMEM_TABLES_H

/* clang-format off */
#define KSHMEM_REALS(F, M) \
  F(M, _float, float) \
  F(M, _double, double)

#define KSHMEM_SHORTS(F, M) \
  F(M, _short, short) \
  F(M, _ushort, unsigned short)

/* The standard atomic types, which are also those of waits. */
#define KSHMEM_DISTINCT_WORDS(F, M) \
  F(M, _int, int) \
  F(M, _long, long) \
  F(M, _longlong, long long) \
  F(M, _uint, unsigned int) \
  F(M, _ulong, unsigned long) \
  F(M, _ulonglong, unsigned long long)

#define KSHMEM_WORDS(F, M) \
  KSHMEM_DISTINCT_WORDS(F, M) \
  F(M, _int32, int32_t) \
  F(M, _int64, int64_t) \
  F(M, _uint32, uint32_t) \
  F(M, _uint64, uint64_t) \
  F(M, _size, size_t) \
  F(M, _ptrdiff, ptrdiff_t)

/* The bitwise atomic types. */
#define KSHMEM_DISTINCT_BIT_WORDS(F, M) \
  F(M, _uint, unsigned int) \
  F(M, _ulong, unsigned long) \
  F(M, _ulonglong, unsigned long long) \
  F(M, _int32, int32_t) \
  F(M, _int64, int64_t)

#define KSHMEM_BIT_WORDS(F, M) \
  KSHMEM_DISTINCT_BIT_WORDS(F, M) \
  F(M, _uint32, uint32_t) \
  F(M, _uint64, uint64_t)

/* The standard transfer types that GPUs have. */
#define KSHMEM_DISTINCT_NUMBERS(F, M) \
  KSHMEM_REALS(F, M) \
  F(M, _char, char) \
  F(M, _schar, signed char) \
  F(M, _uchar, unsigned char) \
  KSHMEM_SHORTS(F, M) \
  KSHMEM_DISTINCT_WORDS(F, M)

#define KSHMEM_NUMBERS(F, M) \
  KSHMEM_REALS(F, M) \
  F(M, _char, char) \
  F(M, _schar, signed char) \
  F(M, _uchar, unsigned char) \
  KSHMEM_SHORTS(F, M) \
  KSHMEM_WORDS(F, M) \
  F(M, _int8, int8_t) \
  F(M, _int16, int16_t) \
  F(M, _uint8, uint8_t) \
  F(M, _uint16, uint16_t)

/* The types of bitwise reductions. */
#define KSHMEM_DISTINCT_BIT_NUMBERS(F, M) \
  F(M, _uchar, unsigned char) \
  F(M, _ushort, unsigned short) \
  F(M, _int8, int8_t) \
  F(M, _int16, int16_t) \
  KSHMEM_DISTINCT_BIT_WORDS(F, M)

#define KSHMEM_BIT_NUMBERS(F, M) \
  KSHMEM_DISTINCT_BIT_NUMBERS(F, M) \
  F(M, _uint8, uint8_t) \
  F(M, _uint16, uint16_t) \
  F(M, _uint32, uint32_t) \
  F(M, _uint64, uint64_t) \
  F(M, _size, size_t)

/* Only the host has these. */
#define KSHMEM_LONG_DOUBLE(F, M) \
  F(M, _longdouble, long double)

#define KSHMEM_COMPLEX(F, M) \
  F(M, _complexf, kshmem_complexf) \
  F(M, _complexd, kshmem_complexd)

/* Our additions. */
#define KSHMEM_HALVES(F, M) \
  F(M, _half, shmemx_half) \
  F(M, _bfloat16, shmemx_bfloat16)

/* The integers of deprecated waits and active-set reductions. */
#define KSHMEM_OLD_INTEGERS(F, M) \
  F(M, _short, short) \
  F(M, _int, int) \
  F(M, _long, long) \
  F(M, _longlong, long long)

/* clang-format on */

#endif
