/* What the C11 test programs share. */
#ifndef KSHMEM_TEST_HARNESS_H
#define KSHMEM_TEST_HARNESS_H

#include "../cases.h"

#define ME shmem_my_pe()
#define PES shmem_n_pes()
#define NEXT ((ME + 1) % PES)
#define PREVIOUS ((ME + PES - 1) % PES)

#endif
