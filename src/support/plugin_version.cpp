// Linked into every plug-in, so that the library can refuse one from another version.
#include "include/kshmem/version.h"

extern "C" __attribute__((visibility("default"))) const char kshmem_plugin_version[] = KSHMEM_VERSION;
