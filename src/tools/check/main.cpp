// kshmem-check: pairs the PEs up, and has each pair try its route. The PEs keep in step through the bootstrap, which
// shares nothing with the routes that are being tried.
#include <shmem.h>

#include <bit>
#include <charconv>
#include <chrono>
#include <cstring>
#include <fstream>
#include <set>

#include "report.hpp"

namespace kshmem::check {
namespace {

constexpr const char* kUsage =
    "usage: kshmem-check [-o FILE] [--seconds N] [--least GB/S] [--without-fences]\n"
    "Tries the ordering, atomics, transfers and speed of each kind of route in the job. Start it as you would the "
    "job.\n"
    "  -o FILE           where the report goes; by default kshmem-check.json\n"
    "  --seconds N       about how long the trials may take; by default 20\n"
    "  --least GB/S      also flag each route that carries less\n"
    "  --without-fences  leave the trials' own fences out, to see that wrong data is noticed\n";

struct Options {
  std::string file = "kshmem-check.json";
  double seconds = 20, least = 0;
  bool with_fences = true, help = false;
};

double positive_number(const std::string& option, const std::string& given) {
  double number = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
  if (error != std::errc{} || end != given.data() + given.size() || !(number > 0 && number < 1e12))
    throw std::invalid_argument(text(option, " takes a number above 0 with no unit, not ", std::quoted(given)));
  return number;
}

Options parse(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t equals = words[i].find('=');
    const std::string option = words[i].substr(0, equals);
    const auto value = [&] {
      if (equals != std::string::npos) return words[i].substr(equals + 1);
      return ++i < words.size() ? words[i] : throw std::invalid_argument(option + " takes a value");
    };
    if (option == "-o") {
      options.file = value();
    } else if (option == "--seconds") {
      options.seconds = positive_number(option, value());
    } else if (option == "--least") {
      options.least = positive_number(option, value());
    } else if (words[i] == "--without-fences") {
      options.with_fences = false;
    } else if (words[i] == "-h" || words[i] == "--help") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option " + words[i]);
    }
  }
  return options;
}

std::vector<std::string> gather(const std::string& mine) {
  std::vector<std::string> all;
  kshmem_survey_gather(mine, all);
  return all;
}

bool on_any_pe(bool holds) { return std::ranges::count(gather(holds ? "y" : ""), "y") != 0; }

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class Tournament {
 public:
  // It leaves out the routes whose kind is empty.
  Tournament(Trials& trials, std::vector<SurveyRoute> routes, double seconds)
      : trials_(trials), routes_(std::move(routes)), seconds_(seconds) {}

  // Collective. Partners' numbers differ by an exclusive or: each below 16, which gives all pairs of a machine, and the
  // powers of two. If that leaves a kind of route out, or the time does, one of its pairs follows.
  void play(Report& report) {
    std::vector<int> distances;
    for (int distance = 1; distance < pes_; distance *= 2) distances.push_back(distance);
    for (unsigned distance = 3; distance < std::min(16U, std::bit_ceil(static_cast<unsigned>(pes_))); ++distance) {
      if (!std::has_single_bit(distance)) distances.push_back(static_cast<int>(distance));
    }
    if (pes_ == 1) distances = {0};
    share_ = seconds_ / static_cast<double>(distances.size() * kTrials);
    const Stopwatch watch;
    for (const int distance : distances) {
      if (distance != distances.front() && on_any_pe(watch.seconds() > seconds_)) {
        report.cut_short = true;
        break;
      }
      const int partner = me_ ^ distance;
      take_turn(partner < pes_ && !routes_[partner].kind.empty() ? partner : -1);
    }
    for (std::pair<int, int> pair = untried_pair(); pair.first >= 0; pair = untried_pair())
      take_turn(me_ == pair.first ? pair.second : me_ == pair.second ? pair.first : -1);

    std::string mine;
    for (const Pair& pair : mine_) mine += pair.line();
    for (const std::string& lines : gather(mine)) {
      std::istringstream in(lines);
      for (Pair pair{}; pair.read(in);) report.pairs.push_back(pair);
    }
  }

 private:
  std::pair<int, int> untried_pair() const {
    std::string mine;
    for (const Pair& pair : mine_) mine += pair.route + '\n';
    std::set<std::string> tried{""};
    for (const std::string& lines : gather(mine)) {
      std::istringstream in(lines);
      for (std::string route; std::getline(in, route);) tried.insert(route);
    }
    int partner = 0;
    while (partner < pes_ && (partner == me_ || tried.contains(routes_[partner].kind))) ++partner;
    const std::vector<std::string> wishes = gather(partner < pes_ ? text(partner) : "");
    const auto first = std::ranges::find_if_not(wishes, &std::string::empty);
    if (first == wishes.end()) return {-1, -1};
    return {static_cast<int>(first - wishes.begin()), std::stoi(*first)};
  }

  // A PE whose partner is -1 only keeps in step.
  void take_turn(int partner) {
    Pair pair{me_, partner, partner >= 0 ? routes_[partner].kind : "", partner >= 0 ? routes_[partner].rate : 0};
    for (int index = 0; index < kTrials; ++index) {
      const auto trial = static_cast<Trial>(index);
      const double seconds = repeat(trial, partner, pair.rounds[index]);
      if (partner < 0) continue;
      pair.errors[index] = trials_.errors(trial, partner, pair.rounds[index]);
      if (trial == Trial::round_trip) pair.round_trip_us = 1e6 * seconds;
      if (trial == Trial::bandwidth) pair.rate = static_cast<double>(trials_.bytes_of_a_round()) / seconds / 1e9;
    }
    if (partner >= 0) mine_.push_back(pair);
  }

  // Batches double while there is time for another. Returns the seconds that a round took in the fastest.
  double repeat(Trial trial, int partner, std::uint64_t& rounds) {
    constexpr std::uint64_t kMostRounds = 1 << 20;
    // By trial. Shuffling reorders one round in a few, so a missing fence all but surely shows in the first batch.
    constexpr std::uint64_t kFirstBatch[kTrials] = {96, 16, 16, 32, 5, 5, 32, 1};
    std::uint64_t batch = kFirstBatch[static_cast<int>(trial)];
    gather({});  // the partner may still be reading the last trial's words
    trials_.reset();
    gather({});
    double fastest = 1e9;
    const Stopwatch all;
    for (bool goes_on = true; goes_on; batch *= 2) {
      const Stopwatch one;
      if (partner >= 0) trials_.run(trial, partner, rounds + 1, batch);
      const double taken = one.seconds();
      fastest = std::min(fastest, taken / static_cast<double>(batch));
      rounds += batch;
      // The first transfer may have to make a connection.
      goes_on = !on_any_pe((all.seconds() + 2 * taken > share_ && rounds > 1) || rounds > kMostRounds);
    }
    return fastest;
  }

  Trials& trials_;
  std::vector<SurveyRoute> routes_;
  double seconds_, share_ = 0;  // in all, and for one trial
  int me_ = shmem_my_pe(), pes_ = shmem_n_pes();
  std::vector<Pair> mine_;
};

// Collective.
bool save(const Report& report, const std::string& file) {
  const bool fails = shmem_my_pe() == 0 && !(std::ofstream(file) << report.json() << std::flush);
  if (fails) {
    std::fprintf(stderr, "kshmem-check: cannot write %s: %s; name another file with -o\n", file.c_str(),
                 std::strerror(errno));
  }
  return !on_any_pe(fails);
}

bool gda_works(const Report& report) {
  return std::ranges::any_of(report.survey, [](const SurveySection& section) {
    return std::ranges::any_of(section.rows,
                               [](const SurveyRow& row) { return row.name == "gda" && row.text.starts_with("works"); });
  });
}

// The report is first written unfinished, so that there is one even if the job hangs or dies.
int run(const Options& options) {
  Report report;
  report.with_fences = options.with_fences;
  kshmem_survey(report.survey);
  SurveyPe me;
  kshmem_survey_routes(me);
  report.pes = gather(me.description);
  const std::unique_ptr<Trials> trials = make_trials(options.with_fences);
  report.emulated = trials->emulated();
  if (!save(report, options.file)) return 2;

  Tournament(*trials, std::move(me.routes), options.seconds).play(report);
  for (const std::string& wrong : gather(text(trials->run_collectives())))
    report.collective_errors += std::stoull(wrong);
  shmem_barrier_all();
  if (gda_works(report) && kshmem_survey_take_gda()) {
    SurveyPe on_gda;
    kshmem_survey_routes(on_gda);
    for (SurveyRoute& route : on_gda.routes) {
      if (!route.kind.starts_with("gda")) route.kind.clear();
    }
    Tournament(*trials, std::move(on_gda.routes), options.seconds).play(report);
  }
  report.find_slow(options.least);
  report.finished = true;
  if (shmem_my_pe() == 0) report.print(options.file);
  std::fflush(stdout);
  if (!save(report, options.file)) return 2;
  return report.verdict() == "failed" ? 1 : 0;
}

}  // namespace
}  // namespace kshmem::check

int main(int argc, char** argv) {
  using kshmem::check::kUsage;
  kshmem::check::Options options;
  try {
    options = kshmem::check::parse({argv + 1, argv + argc});
  } catch (const std::invalid_argument& mistake) {
    std::fprintf(stderr, "kshmem-check: %s\n%s", mistake.what(), kUsage);
    return 2;
  }
  if (options.help) return std::fputs(kUsage, stdout) < 0 ? 1 : 0;
  setenv("KSHMEM_TIMEOUT", "60", 0);
  shmem_init();
  const int status = kshmem::check::run(options);
  const bool speaks = shmem_my_pe() == 0;
  shmem_finalize();
  return speaks ? status : 0;
}
