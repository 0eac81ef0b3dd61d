/* The version of these headers. */
#ifndef KSHMEM_VERSION_H
#define KSHMEM_VERSION_H

#define KSHMEM_VERSION "0.1.0"

#endif
