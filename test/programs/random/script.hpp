// Draws the rounds of a random program, and works out with plain copies what each must leave in every PE's memory.
// All PEs draw the same. Within a round, one half of each space is only read, and no byte of the other has two writers.
#pragma once

#include <algorithm>
#include <array>
#include <random>

#include "../harness.hpp"

namespace test {

constexpr size_t kHalf = kEmulated ? 256 << 10 : 2 << 20, kCounters = 8;
constexpr size_t kSpaceBytes = 2 * kHalf + kCounters * sizeof(uint64_t);
constexpr unsigned kThreads = 128;

enum class Verb : int { put, put_nbi, get, get_nbi, strided, overwrite, signal, await, store, add, fetch_add, storm };

// What one host thread, stream, thread, warp or block does.
struct Task {
  Verb verb;
  Scope scope;
  int pe;
  char *to, *from;
  size_t count;
  char* other;  // the source that is overwritten, the signal, or where the old value goes
  uint64_t value;
  ptrdiff_t to_stride, from_stride;
};

enum class Gathering : int { broadcast, fcollect, alltoall, sum };

struct Meeting {
  Gathering kind;
  Scope scope;
  int team, root;
  char *to, *from;
  size_t words;
};

struct Round {
  std::vector<Task> tasks, awaits;  // of this PE
  Meeting meeting;
};

class Script {
 public:
  // `teams` lists each team's PEs.
  Script(uint64_t seed, std::array<char*, 3> spaces, std::vector<std::vector<int>> teams)
      : random_(seed), spaces_(spaces), teams_(std::move(teams)), model_(pes()), used_(pes()) {
    for (auto& memory : model_) {
      for (std::vector<char>& space : memory) {
        space.resize(kSpaceBytes);
        for (char& byte : space) byte = static_cast<char>(random_());
      }
    }
  }

  const std::vector<char>& expected(Space space) const { return model_[me()][space]; }

  Round next() {
    ++number_;
    round_ = {};
    std::fill(used_.begin(), used_.end(), std::array<size_t, 3>{});
    draw_meeting();
    for (size_t tasks = below(static_cast<size_t>(pes()) * 80); tasks > 0; --tasks) draw_task();
    return round_;
  }

 private:
  struct Place {
    int pe;
    Space space;
    size_t offset;
  };

  size_t below(size_t limit) { return random_() % limit; }
  int any_pe() { return static_cast<int>(below(static_cast<size_t>(pes()))); }
  Space any_space() { return below(2) == 0 ? kGpuHeap : kSpaces[below(3)]; }
  size_t any_size(unsigned bits) { return 1 + below(size_t{1} << below(bits + 1)); }
  char* real(Place place) const { return spaces_[place.space] + place.offset; }
  char* model(Place place) { return model_[place.pe][place.space].data() + place.offset; }

  Place source(int pe, size_t bytes, size_t unit) {
    return {pe, any_space(), number_ % 2 * kHalf + below(kHalf - bytes) / unit * unit};
  }
  // A task that finds the half full is drawn in vain.
  bool claim(Place& place, int pe, size_t bytes, size_t unit) {
    const Space space = any_space();
    size_t& used = used_[pe][space];
    const size_t start = (used + below(2) * below(16) + unit - 1) / unit * unit;
    if (start + bytes > kHalf) return false;
    used = start + bytes;
    place = {pe, space, (number_ + 1) % 2 * kHalf + start};
    return true;
  }

  template <class T>
  static T add(char* word, T amount) {
    T old = 0;
    std::memcpy(&old, word, sizeof(T));
    const T sum = old + amount;
    std::memcpy(word, &sum, sizeof(T));
    return old;
  }

  void draw_task() {
    const int origin = any_pe();
    Task task{static_cast<Verb>(below(12)), kScopes[below(5)], any_pe(), nullptr, nullptr, 0, nullptr, random_(), 1, 1};
    if (task.verb == Verb::await) task.verb = Verb::signal;
    if ((task.verb < Verb::store ? draw_transfer(task, origin) : draw_word(task, origin)) && origin == me())
      round_.tasks.push_back(task);
  }

  bool draw_transfer(Task& task, int origin) {
    const bool get = task.verb == Verb::get || task.verb == Verb::get_nbi, strided = task.verb == Verb::strided;
    const size_t unit = size_t{1} << below(5);
    task.count = strided ? any_size(7) : any_size(kEmulated || task.scope == kThread ? 12 : 15) * unit;
    if (strided) task.to_stride += static_cast<ptrdiff_t>(below(4));
    if (strided) task.from_stride += static_cast<ptrdiff_t>(below(4));
    const Place from = source(get ? task.pe : origin, task.count * task.from_stride, unit);
    Place to{};
    if (!claim(to, get ? origin : task.pe, task.count * task.to_stride, unit)) return false;
    task.to = real(to);
    task.from = real(from);
    if (task.verb == Verb::overwrite) task.other = real(source(origin, task.count, 1));
    if (task.verb == Verb::signal && !draw_await(task, from)) return false;
    if (!strided) std::memcpy(model(to), model(from), task.count);
    for (size_t i = 0; strided && i < task.count; ++i)
      model(to)[i * task.to_stride] = model(from)[i * task.from_stride];
    return true;
  }

  // The target copies the data on as soon as it has seen the signal.
  bool draw_await(Task& task, Place from) {
    Place signal{}, copy{};
    if (!claim(signal, task.pe, 8, 8) || !claim(copy, task.pe, task.count, 1)) return false;
    task.other = real(signal);
    task.value = add<uint64_t>(model(signal), 1) + 1;
    std::memcpy(model(copy), model(from), task.count);
    const Task await{Verb::await, kScopes[below(5)], task.pe,    real(copy), task.to,
                     task.count,  task.other,        task.value, 1,          1};
    if (task.pe == me()) round_.awaits.push_back(await);
    return true;
  }

  bool draw_word(Task& task, int origin) {
    task.scope = task.verb == Verb::storm ? kBlock : below(2) == 0 ? kHost : kThread;
    Place word{task.pe, any_space(), 2 * kHalf + 8 * below(kCounters)}, result{};
    const bool alone = task.verb == Verb::store || task.verb == Verb::fetch_add;
    if (alone && !(claim(word, task.pe, 8, 8) && claim(result, origin, 8, 8))) return false;
    if (task.verb == Verb::storm) word.space = kGpuHeap;
    task.to = real(word);
    task.other = real(result);
    task.count = task.verb == Verb::storm ? any_size(kEmulated ? 3 : 10) : 1;
    const uint64_t old =
        add<uint64_t>(model(word), task.value * (task.verb == Verb::storm ? task.count * kThreads : 1));
    if (task.verb == Verb::store) std::memcpy(model(word), &task.value, 8);
    if (task.verb == Verb::fetch_add) std::memcpy(model(result), &old, 8);
    return true;
  }

  // It is drawn first, so that its place is the same on every PE.
  void draw_meeting() {
    Meeting& meeting = round_.meeting;
    meeting = {static_cast<Gathering>(below(4)),
               kScopes[below(5)],
               static_cast<int>(below(teams_.size())),
               0,
               nullptr,
               nullptr,
               0};
    const std::vector<int>& members = teams_[meeting.team];
    const size_t size = members.size();
    meeting.root = static_cast<int>(below(size));
    meeting.words = std::min(any_size(meeting.scope == kThread ? 10 : 18), kHalf / 8 / size);
    const size_t bytes = 4 * meeting.words;
    Place from = source(0, size * bytes, 4), to{};
    claim(to, 0, size * bytes, 4);
    std::fill(used_.begin(), used_.end(), std::array<size_t, 3>(used_[0]));
    meeting.to = real(to);
    meeting.from = real(from);
    for (size_t taker = 0; taker < size; ++taker) {
      to.pe = members[taker];
      if (meeting.kind == Gathering::sum) std::memset(model(to), 0, bytes);
      for (size_t giver = 0; giver < size; ++giver) {
        from.pe = members[giver];
        give(meeting, model(to), model(from), taker, giver);
      }
    }
  }

  static void give(const Meeting& meeting, char* to, char* from, size_t taker, size_t giver) {
    const size_t bytes = 4 * meeting.words;
    if (meeting.kind == Gathering::sum) {
      for (size_t at = 0; at < bytes; at += 4) add(to + at, add<uint32_t>(from + at, 0));
    } else if (meeting.kind != Gathering::broadcast) {
      std::memcpy(to + giver * bytes, from + (meeting.kind == Gathering::alltoall ? taker * bytes : 0), bytes);
    } else if (static_cast<int>(giver) == meeting.root) {
      std::memcpy(to, from, bytes);
    }
  }

  std::mt19937_64 random_;
  std::array<char*, 3> spaces_;
  std::vector<std::vector<int>> teams_;
  std::vector<std::array<std::vector<char>, 3>> model_;  // by PE and space
  std::vector<std::array<size_t, 3>> used_;
  size_t number_ = 0;
  Round round_;
};

}  // namespace test
