// Loads the plug-ins, which lie in the folder "kshmem" beside the library, wherever that has been moved.
#pragma once

#include <string>

namespace kshmem {

// Throws if the plug-in was not built, cannot be loaded, or belongs to another version. It stays loaded.
void* plugin_entry(const std::string& name, const char* symbol);

bool plugin_built(const std::string& name);

// When the process exits, a plug-in's destructor comes before those of the libraries that it uses. It calls this.
void before_any_plugin_ends(void (*action)());

}  // namespace kshmem
