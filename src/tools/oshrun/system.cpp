#include "system.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "src/support/descriptor.hpp"

namespace kshmem::oshrun {

Words split(std::string_view whole, std::string_view separators) {
  Words parts;
  for (std::size_t from = whole.find_first_not_of(separators); from != std::string_view::npos;) {
    const std::size_t to = whole.find_first_of(separators, from);
    parts.emplace_back(whole.substr(from, to - from));
    from = whole.find_first_not_of(separators, to);
  }
  return parts;
}

std::string join(const Words& words, std::string_view separator) {
  std::string whole;
  for (const std::string& word : words) whole.append(&word == words.data() ? "" : separator).append(word);
  return whole;
}

std::string lowered(std::string word) {
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return word;
}

std::string for_shell(const Words& words) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=:,./@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  Words quoted;
  for (const std::string& word : words) {
    std::string inside;
    for (const char c : word) inside += c == '\'' ? "'\\''" : std::string(1, c);
    quoted.push_back(!word.empty() && std::ranges::all_of(word, plain) ? word : '\'' + inside + '\'');
  }
  return join(quoted, " ");
}

void note(const std::string& message) { std::fprintf(stderr, "oshrun: %s\n", message.c_str()); }

std::string find_program(const std::string& name) {
  const auto runnable = [](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runnable(name) ? name : "";
  for (const std::string& folder : split(text_in("PATH"), ":")) {
    if (std::string file = text(folder, '/', name); runnable(file)) return file;
  }
  return {};
}

void become(const std::string& file, const Words& words) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(file.c_str(), arguments.data());
  throw_system_error("cannot run ", file);
}

bool run(const Words& command, std::string* output) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_system_error("cannot make a pipe");
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) throw_system_error("cannot start ", command.front());
  if (child == 0) {
    const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere < 0) _exit(127);
    dup2(nowhere, STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output != nullptr ? writer.get() : nowhere, stream);
    attempt([&] { become(command.front(), command); });
    _exit(127);
  }
  writer = Descriptor();
  char part[1024];
  for (ssize_t count = 0; output != nullptr && (count = read(reader.get(), part, sizeof(part))) > 0;)
    output->append(part, static_cast<std::size_t>(count));
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace kshmem::oshrun
