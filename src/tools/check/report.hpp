// Judges what the pairs have found, and puts it into words and into JSON. kshmem-check(1) describes the latter.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "src/tools/survey_json.hpp"
#include "trials.hpp"

namespace kshmem::check {

constexpr const char* kTrialNames[kTrials] = {"fence",   "signal",    "quiet",      "load after quiet",
                                              "atomics", "transfers", "round trip", "bandwidth"};
constexpr int kCheckedTrials = static_cast<int>(Trial::round_trip);

// One PE's view of its trials with another. Rates are in GB/s.
struct Pair {
  int from, to;
  std::string route;
  double hardware_rate;  // 0 if it is not known
  double round_trip_us = 0, rate = 0;
  std::array<std::uint64_t, kTrials> rounds{}, errors{};
  std::string slowness{};  // why it counts as slow, or nothing

  bool wrong() const { return std::ranges::max(errors) != 0; }

  std::string line() const {
    std::string all = text(from, ' ', to, ' ', std::quoted(route), ' ', hardware_rate, ' ', round_trip_us, ' ', rate);
    for (int trial = 0; trial < kTrials; ++trial) all += text(' ', rounds[trial], ' ', errors[trial]);
    return all + '\n';
  }
  bool read(std::istream& in) {
    in >> from >> to >> std::quoted(route) >> hardware_rate >> round_trip_us >> rate;
    for (int trial = 0; trial < kTrials; ++trial) in >> rounds[trial] >> errors[trial];
    return !in.fail();
  }
};

struct Report {
  std::vector<SurveySection> survey;
  std::vector<std::string> pes;  // each one's host and GPU
  std::vector<Pair> pairs;
  std::uint64_t collective_errors = 0;
  bool emulated = false, with_fences = true, cut_short = false, finished = false;

  std::map<std::string, std::vector<const Pair*>> by_route() const {
    std::map<std::string, std::vector<const Pair*>> routes;
    for (const Pair& pair : pairs) routes[pair.route].push_back(&pair);
    return routes;
  }

  static double median(std::vector<const Pair*> some, double Pair::* figure) {
    std::ranges::sort(some, {}, figure);
    return some[some.size() / 2]->*figure;
  }

  // All pairs of a turn send at once, and in both directions, so only a wide gap says anything. `least` may be 0.
  void find_slow(double least) {
    std::map<std::string, double> usual;
    for (const auto& [route, some] : by_route()) usual[route] = median(some, &Pair::rate);
    for (Pair& pair : pairs) {
      if (pair.rate < least) {
        pair.slowness = text("at least ", least, " were asked for");
      } else if (!emulated && pair.rate < pair.hardware_rate / 10) {
        pair.slowness = text("its hardware should carry ", std::setprecision(3), pair.hardware_rate, " or more");
      } else if (!emulated && pair.rate < usual[pair.route] / 5) {
        pair.slowness = text("most such routes carry ", std::setprecision(3), usual[pair.route]);
      }
    }
  }

  std::string verdict() const {
    if (!finished) return "unfinished";
    if (collective_errors != 0 || std::ranges::any_of(pairs, &Pair::wrong)) return "failed";
    return std::ranges::all_of(pairs, &std::string::empty, &Pair::slowness) ? "passed" : "slow";
  }

  std::vector<std::string> findings() const {
    std::vector<std::string> all;
    const auto name = [](const Pair& pair) { return text("PE ", pair.from, " with PE ", pair.to, ", ", pair.route); };
    if (collective_errors != 0) all.push_back(text("WRONG: collectives gave ", collective_errors, " wrong elements"));
    for (const Pair& pair : pairs) {
      for (int trial = 0; trial < kTrials; ++trial) {
        if (pair.errors[trial] == 0) continue;
        all.push_back(text("WRONG: ", name(pair), ": ", kTrialNames[trial], " gave ", pair.errors[trial],
                           " wrong results in ", pair.rounds[trial], " rounds"));
      }
    }
    for (const Pair& pair : pairs) {
      if (!pair.slowness.empty())
        all.push_back(text("SLOW: ", name(pair), ": ", std::setprecision(3), pair.rate, " GB/s, but ", pair.slowness));
    }
    return all;
  }

  void print(const std::string& file) const {
    int width = 0;
    for (const Pair& pair : pairs) width = std::max(width, static_cast<int>(pair.route.size()));
    std::printf("%-*s %6s %15s %9s %9s\n", width, "route", "pairs", "round trip, us", "GB/s", "slowest");
    for (const auto& [route, some] : by_route()) {
      std::printf("%-*s %6zu %15.1f %9.2f %9.2f\n", width, route.c_str(), (some.size() + 1) / 2,
                  median(some, &Pair::round_trip_us), median(some, &Pair::rate),
                  std::ranges::min(some, {}, &Pair::rate)->rate);
    }
    if (cut_short) std::printf("The time ran out before all pairs had their turn; --seconds gives more.\n");
    constexpr std::size_t kMostShown = 12;
    const std::vector<std::string> all = findings();
    for (std::size_t i = 0; i < std::min(all.size(), kMostShown); ++i) std::printf("%s\n", all[i].c_str());
    if (all.size() > kMostShown) std::printf("The report has %zu more.\n", all.size() - kMostShown);
    if (emulated) std::printf("The GPU was emulated on the CPU, so this says nothing of a real one.\n");
    const char* words = verdict() == "failed" ? "FAILED: data was wrong"
                        : verdict() == "slow" ? "passed, but some routes are slow"
                                              : "passed";
    std::printf("kshmem-check on %zu PE%s: %s. The report is %s\n", pes.size(), pes.size() == 1 ? "" : "s", words,
                file.c_str());
  }

  static std::string json_of(const Pair& pair) {
    std::string trials;
    for (int trial = 0; trial < kCheckedTrials; ++trial) {
      trials += text(trial == 0 ? "" : ", ", json_string(kTrialNames[trial]), ": {\"rounds\": ", pair.rounds[trial],
                     ", \"errors\": ", pair.errors[trial], '}');
    }
    return text("{\"from\": ", pair.from, ", \"to\": ", pair.to, ", \"route\": ", json_string(pair.route),
                ", \"round trip us\": ", pair.round_trip_us, ", \"GB/s\": ", pair.rate,
                ", \"hardware GB/s\": ", pair.hardware_rate > 0 ? text(pair.hardware_rate) : "null",
                ", \"slow\": ", std::boolalpha, !pair.slowness.empty(), ", \"trials\": {", trials, "}}");
  }

  std::string json() const {
    const auto list = [](const auto& items, auto json_of_one) {
      std::string all;
      for (const auto& item : items) all += text(all.empty() ? "" : ",", "\n    ", json_of_one(item));
      return "[" + all + "\n  ]";
    };
    return text("{\n  \"format\": 1,\n  \"verdict\": ", json_string(verdict()), ",\n  \"emulated\": ", std::boolalpha,
                emulated, ",\n  \"with fences\": ", with_fences, ",\n  \"findings\": ", list(findings(), json_string),
                ",\n  \"PEs\": ", list(pes, json_string), ",\n  \"pairs\": ", list(pairs, json_of),
                ",\n  \"collective errors\": ", collective_errors, ",\n  \"info\": ", survey_json(survey), "\n}\n");
  }
};

}  // namespace kshmem::check
