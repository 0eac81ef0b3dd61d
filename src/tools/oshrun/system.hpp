// What oshrun needs of texts, the environment and other processes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/bootstrap/environment.hpp"

namespace kshmem::oshrun {

using Words = std::vector<std::string>;

inline Words& operator+=(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// Empty parts are left out.
Words split(std::string_view whole, std::string_view separators);
std::string join(const Words& words, std::string_view separator);
std::string lowered(std::string word);
// As a POSIX shell reads them back.
std::string for_shell(const Words& words);

void note(const std::string& message);

// The file that the name stands for as a command, or nothing.
std::string find_program(const std::string& name);

// `words` begins with the name that the program is to see as its own. Throws if it cannot be run.
[[noreturn]] void become(const std::string& file, const Words& words);
// Runs a command to its end, with no input. Returns whether it has succeeded, and adds all that it prints to `output`.
bool run(const Words& command, std::string* output = nullptr);

}  // namespace kshmem::oshrun
