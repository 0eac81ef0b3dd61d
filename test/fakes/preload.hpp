// What the fakes of libfabric's providers share.
#pragma once

#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

[[noreturn]] inline void breach(const char* provider, const char* rule) {
  std::fprintf(stderr, "fake %s: BREACH: %s\n", provider, rule);
  std::abort();
}

// Keeps an object's table of calls in `real`, and swaps it for a changed copy in `fake`.
template <class Table, class Change>
void swap_table(Table*& table, Table& real, Table& fake, Change change) {
  real = *table;
  Table copy = *table;
  change(copy);
  table = &(fake = copy);
}

inline void set_name(char*& name, const std::string& to) {
  std::free(name);
  name = strdup(to.c_str());
}

// For an fi_info. libfabric copies and frees it through its calls, which here leave it where it is.
inline fid_nic* some_nic() {
  static fi_ops calls{};
  static fid_nic nic{};
  calls.size = sizeof(calls);
  calls.close = [](fid*) { return 0; };
  calls.control = [](fid*, int, void* copy) {
    *static_cast<fid_nic**>(copy) = &nic;
    return 0;
  };
  nic.fid.ops = &calls;
  return &nic;
}

template <class Function>
Function* library(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libfabric.so.1", RTLD_NOW), name));
}
