#include "hosts.hpp"

#include <algorithm>
#include <fstream>

namespace kshmem::oshrun {
namespace {

constexpr int kLongestRange = 1 << 20;

int slot_count(const std::string& digits, const std::string& where) {
  if (whole_number(digits) < 1)
    throw Error("the count in ", std::quoted(where), " must be a whole number from 1 up, as in host:4 or host slots=4");
  return whole_number(digits);
}

// Expands each range in brackets. A number keeps the width of its range's start.
Words expand(const std::string& pattern) {
  const std::size_t open = pattern.find('['), close = pattern.find(']');
  if (open == std::string::npos && close == std::string::npos) return {pattern};
  const auto bad = [&] { return Error(std::quoted(pattern), " is no range of hosts, such as node[01-04,07]"); };
  if (close == std::string::npos || close <= open + 1 || open == std::string::npos) throw bad();
  const Words tails = expand(pattern.substr(close + 1));
  Words names;
  for (const std::string& range : split(pattern.substr(open + 1, close - open - 1), ", ")) {
    const std::string first = range.substr(0, range.find('-'));
    const int from = whole_number(first), to = whole_number(range.substr(range.find('-') + 1));
    if (from < 0 || to < from || to > kLongestRange * 1000 || to - from > kLongestRange) throw bad();
    for (int number = from; number <= to; ++number) {
      for (const std::string& tail : tails) {
        names.push_back(
            text(pattern.substr(0, open), std::setfill('0'), std::setw(static_cast<int>(first.size())), number, tail));
      }
    }
  }
  return names;
}

// A name with several colons is an IPv6 address. Slurm's files give a count after a star.
void add_host(Hosts& hosts, const std::string& word) {
  const std::size_t mark = std::ranges::count(word, ':') == 1 ? word.find(':') : word.find('*');
  const int slots = mark != std::string::npos ? slot_count(word.substr(mark + 1), word) : 0;
  if (mark == 0) throw Error(std::quoted(word), " names no host");
  for (const std::string& name : expand(word.substr(0, mark))) hosts.push_back({name, slots, {}});
}

// Blanks beside a colon or an equals sign mean nothing, and a comma inside brackets separates no hosts.
Words words_of(const std::string& line) {
  Words words(1);
  bool in_brackets = false;
  for (const char c : line) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (!in_brackets && (c == ',' || std::isspace(static_cast<unsigned char>(c)) != 0)) {
      const bool open_ended = c != ',' && (words.back().ends_with(':') || words.back().ends_with('='));
      if (!words.back().empty() && !open_ended) words.emplace_back();
      continue;
    }
    if ((c == ':' || c == '=') && words.back().empty() && words.size() > 1) words.pop_back();
    words.back() += c;
  }
  std::erase(words, "");
  return words;
}

Hosts read_line(const std::string& line) {
  Hosts hosts;
  std::size_t last = 0;  // the first host of the latest word
  for (const std::string& word : words_of(line)) {
    const std::size_t equals = word.find('=');
    const bool bare_count = !hosts.empty() && whole_number(word) >= 0;
    if (equals == std::string::npos && !bare_count) {
      last = hosts.size();
      add_host(hosts, word);
      continue;
    }
    if (hosts.empty()) throw Error(std::quoted(word), " comes before any host");
    const std::string key = bare_count ? "slots" : lowered(word.substr(0, equals));
    for (std::size_t i = last; i < hosts.size(); ++i) {
      if (key == "slots" || key == "cpu" || key == "count") {
        hosts[i].slots = slot_count(word.substr(equals + 1), word);
      } else if (key == "user") {
        hosts[i].name.insert(0, word.substr(equals + 1) + '@');
      } else if (key != "binding" && key != "ifhn") {
        hosts[i].extras.push_back(word);
      }
    }
  }
  return hosts;
}

}  // namespace

Hosts read_host_list(const std::string& list) {
  Hosts hosts = read_line(list);
  if (hosts.empty()) throw Error("the list of hosts is empty");
  return hosts;
}

Hosts read_host_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw_system_error("cannot read the host file ", path);
  Hosts hosts;
  int number = 0;
  for (std::string lines; std::getline(file, lines); number += lines.find_first_not_of('\r') == std::string::npos) {
    if (lines.starts_with("\xef\xbb\xbf")) lines.erase(0, 3);
    if (lines.find('\0') != std::string::npos) throw Error("the host file ", path, " is not text; save it as UTF-8");
    for (const std::string& line : split(lines, "\r")) {
      ++number;
      const std::string problem =
          attempt([&] { std::ranges::move(read_line(line.substr(0, line.find('#'))), std::back_inserter(hosts)); });
      if (!problem.empty()) throw Error(path, ", line ", number, ": ", problem);
    }
  }
  if (hosts.empty()) throw Error("the host file ", path, " names no host");
  return hosts;
}

Words place(const Hosts& hosts, int pes, int per_node, bool cyclic) {
  const auto count = static_cast<int>(hosts.size());
  const bool counted = std::ranges::any_of(hosts, &Host::slots);
  std::vector<int> shares(hosts.size());
  Words placement;
  const auto room = [&](int i) {
    if (per_node != 0) return per_node;
    return counted ? std::max(1, hosts[i].slots) : pes / count + (i < pes % count ? 1 : 0);
  };
  while (std::ssize(placement) < pes) {
    const std::size_t before = placement.size();
    for (int i = 0; i < count; ++i) {
      const int run = std::min({cyclic ? 1 : pes, room(i) - shares[i], pes - static_cast<int>(placement.size())});
      placement.insert(placement.end(), static_cast<std::size_t>(run), hosts[i].name);
      shares[i] += run;
    }
    if (placement.size() != before) continue;
    if (per_node != 0) throw Error(pes, " PEs do not fit ", count, " hosts with ", per_node, " on each");
    std::ranges::fill(shares, 0);
  }
  return placement;
}

Hosts runs_of(const Words& placement) {
  Hosts runs;
  for (const std::string& name : placement) {
    if (runs.empty() || runs.back().name != name) runs.push_back({name, 0, {}});
    ++runs.back().slots;
  }
  return runs;
}

std::string list_of(const Hosts& hosts) {
  Words items;
  for (const Host& host : hosts) items.push_back(host.slots != 0 ? text(host.name, ':', host.slots) : host.name);
  return join(items, ",");
}

}  // namespace kshmem::oshrun
