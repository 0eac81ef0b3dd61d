/* libnvshmem.a, which builds hand to the linkers by its path. An archive cannot name a shared library that it needs, so
 * this one loads the library before the program starts, and each of its functions jumps to the one of the same name.
 * KSHMEM_EXPORTS is a file that has EXPORTED(name) for each. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#define JUMP_THROUGH(pointer) "endbr64; jmp *" pointer "(%rip)"
#else
#define JUMP_THROUGH(pointer) "hint 34; adrp x16, " pointer "; ldr x16, [x16, :lo12:" pointer "]; br x16"
#endif

#define EXPORTED(name)                                                                                             \
  __attribute__((used)) static void* target_of_##name;                                                             \
  __asm__(".pushsection .text; .balign 16; .weak " #name "; .hidden " #name "; .type " #name ", %function\n" #name \
          ": " JUMP_THROUGH("target_of_" #name) "\n.popsection");
#include KSHMEM_EXPORTS
#undef EXPORTED

#define EXPORTED(name) {#name, &target_of_##name},
static const struct {
  const char* name;
  void** target;
} functions[] = {
#include KSHMEM_EXPORTS
};

static void* or_exit(void* found) {
  if (found != NULL) return found;
  fprintf(stderr, "kshmem: error: %s; start the program with nvshmrun, or put kshmem's lib folder on LD_LIBRARY_PATH\n",
          dlerror()); /* NOLINT(concurrency-mt-unsafe): no other thread exists yet */
  _Exit(EXIT_FAILURE);
}

/* It comes before the constructors that announce the program's kernels. */
__attribute__((constructor(101))) static void load_library(void) {
  void* library = or_exit(dlopen("libkshmem.so.0", RTLD_LAZY | RTLD_GLOBAL));
  for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); ++i)
    *functions[i].target = or_exit(dlsym(library, functions[i].name));
}
