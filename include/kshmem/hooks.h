/* What the inline launch helpers call in the library. Programs do not. */
#ifndef KSHMEM_HOOKS_H
#define KSHMEM_HOOKS_H

#pragma GCC visibility push(default)
extern "C" {
/* Binds this PE to a GPU if it has none yet, and makes that GPU the calling thread's. */
void kshmem_use_gpu(const char* call);
/* How many multiprocessors this PE can count on while the others that share its GPU are running too. */
int kshmem_multiprocessors(const char* call);
/* Collective until it has once been done: sets up the GPU heap, as the first allocation would. */
void kshmem_connect_gpu(const char* call);
[[noreturn]] void kshmem_fail(const char* call, const char* cause);
/* Says the same thing only once in a row. */
void kshmem_warn(const char* call, const char* message);
}
#pragma GCC visibility pop

#endif
