/* A program that registers a fork handler, and only then loads the library.
 *   late_load LIBRARY */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../expect.h"

static volatile int connections = 3, faults;
static void drop_connections(void) { connections -= 2; }
static void count_fault(int signal) { faults += signal == SIGSEGV; }

static void call(void* library, const char* name) {
  void (*function)(void) = NULL;
  *(void**)&function = dlsym(library, name);
  EXPECT(function != NULL);
  function();
}

int main(int argc, char** argv) {
  pthread_atfork(NULL, NULL, drop_connections);
  signal(SIGSEGV, count_fault);
  void* library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
  EXPECT(library != NULL);
  call(library, "shmem_init");
  int status = -1;
  const pid_t child = fork();
  raise(SIGSEGV); /* both have the program's own handler again */
  if (child == 0) _exit(connections == 1 && faults == 1 ? 0 : 1);
  EXPECT(waitpid(child, &status, 0) == child && status == 0 && connections == 3 && faults == 1);
  puts("the parent is unchanged");
  return 0;
}
