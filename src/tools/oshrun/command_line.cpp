#include "command_line.hpp"

#include <algorithm>

namespace kshmem::oshrun {
namespace {

struct Spelling {
  std::string_view names;  // without dashes, since the launchers differ in how many they want
  Option::Meaning meaning;
  std::size_t values;
  unsigned dialects = kEveryDialect;
};

constexpr Spelling kSpellings[] = {
    {"n np ntasks", Option::pes, 1},
    {"ppn perhost npernode ntasks-per-node tasks-per-node", Option::per_node, 1},
    {"nodes", Option::nodes, 1},
    {"N", Option::nodes_or_per_node, 1},
    {"c cpus-per-task", Option::cores, 1},
    {"H host hosts hostlist w nodelist", Option::hosts, 1},
    {"f hostfile machinefile machine F nodefile", Option::host_file, 1},
    {"genv", Option::job_variable, 2},
    {"env", Option::program_variable, 2},
    {"x", Option::export_one, 1},
    {"export genvlist envlist", Option::export_list, 1},
    {"mca gmca omca prtemca pmixmca", Option::mca, 2},
    {"wdir wd D chdir", Option::folder, 1},
    {"bind-to cpu-bind cpu_bind", Option::binding, 1},
    {"map-by m distribution", Option::mapping, 1},
    {"l label prepend-rank tag-output", Option::label, 0},
    {"timeout", Option::seconds, 1},
    {"t time", Option::slurm_time, 1},
    {"no-gpu", Option::no_gpu, 0},
    {"no-mps", Option::no_mps, 0},
    {"showme", Option::show, 0},
    {"h help usage ?", Option::help, 0},
    {"V version", Option::version, 0},
    {"allow-run-as-root oversubscribe O overcommit genvall envall K kill-on-bad-exit", Option::implied, 0},
    {"info do-not-launch test-only", Option::runs_none, 0},
    {"v verbose", Option::native, 0},
    {"q", Option::unknown, 0},  // quiet to Open MPI, and a queue's name to srun

    {"am app cf cartofile cpu-list cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile display hnp "
     "launch-agent max-restarts max-vm-size npersocket ompi-server output-filename path personality ppr prefix "
     "preload-files rank-by rankfile report-events report-pid report-uri rf runtime-options stdin tmpdir tune xml-file "
     "xterm",
     Option::native, 1, kOpenMpi},
    {"bynode byslot display-allocation display-map merge-stderr-to-stdout nolocal nooversubscribe noprefix pernode "
     "report-bindings timestamp-output use-hwthread-cpus",
     Option::native, 0, kOpenMpi},
    {"output", Option::native, 1, kOpenMpi | kSlurm},
    {"quiet", Option::native, 0, kOpenMpi | kSlurm},
    {"bootstrap bootstrap-exec configfile demux errfile-pattern gpus-per-proc iface launcher launcher-exec localhost "
     "membind nameserver order-nodes outfile-pattern prepend-pattern rmk topolib usize",
     Option::native, 1, kHydra},
    {"disable-auto-cleanup disable-x enable-x pmi-port print-all-exitcodes", Option::native, 0, kHydra},
    {"A account C constraint comment cpu-freq cpus-per-gpu dependency e error exclude G gpu-bind gpu-freq gpus "
     "gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint i input J job-name jobid L licenses M clusters "
     "mem mem-bind mem-per-cpu mem-per-gpu mpi network ntasks-per-core ntasks-per-gpu ntasks-per-socket o p partition "
     "qos r relative reservation S core-spec signal switches task-epilog task-prolog threads-per-core W wait",
     Option::native, 1, kSlurm},
    {"contiguous exact exclusive overlap propagate pty u unbuffered", Option::native, 0, kSlurm},
};

constexpr Binding kBindings[] = {
    {"none", "none"}, {"hwthread", "threads"}, {"core", "cores"}, {"numa", "ldoms"}, {"socket", "sockets"}};

const Spelling* find_spelling(const std::string& name) {
  const std::string bare = name.substr(name.starts_with("--") ? 2 : 1);
  const auto* found = std::ranges::find_if(kSpellings, [&](const Spelling& one) {
    return text(' ', one.names, ' ').find(text(' ', bare, ' ')) != std::string::npos;
  });
  return found != std::end(kSpellings) && bare.find(' ') == std::string::npos ? found : nullptr;
}

bool is_option(const std::string& word) { return word.size() > 1 && word.front() == '-'; }

class Reader {
 public:
  explicit Reader(const Words& arguments) : arguments_(arguments) {}

  bool done() const { return at_ == arguments_.size(); }

  Segment segment() {
    Segment result;
    while (!done() && is_option(arguments_[at_]) && arguments_[at_] != "--") result.options.push_back(option());
    if (!done() && arguments_[at_] == "--") ++at_;
    while (!done() && arguments_[at_] != ":") result.command.push_back(arguments_[at_++]);
    return result;
  }

  void skip_colon() { ++at_; }

 private:
  Option option() {
    const std::string& word = arguments_[at_++];
    Option result{Option::unknown, kEveryDialect, word.substr(0, word.find('=')), {}, {word}};
    if (result.name != word) {
      result.values = {word.substr(result.name.size() + 1)};
    } else if (word.size() > 2 && std::isdigit(static_cast<unsigned char>(word[2])) != 0) {
      result.name = word.substr(0, 2);
      result.values = {word.substr(2)};
    }
    const Spelling* spelling = find_spelling(result.name);
    if (spelling == nullptr || spelling->meaning == Option::unknown) {
      if (result.values.empty() && next_is_a_value()) take_value(result);
      return result;
    }
    result.meaning = spelling->meaning;
    result.dialects = spelling->dialects;
    while (result.values.size() < spelling->values && !split_assignment(result)) {
      if (done() || arguments_[at_] == ":") {
        throw Error(result.name, result.meaning == Option::pes ? " needs the number of PEs"
                                 : spelling->values == 2       ? " needs a name and a value"
                                                               : " needs a value");
      }
      take_value(result);
    }
    narrow(result);
    return result;
  }

  void take_value(Option& option) {
    option.values.push_back(arguments_[at_]);
    option.typed.push_back(arguments_[at_++]);
  }

  // Hydra also takes NAME=VALUE as one word.
  static bool split_assignment(Option& option) {
    if (option.meaning != Option::job_variable && option.meaning != Option::program_variable) return false;
    const std::string both = option.values.empty() ? "" : option.values.front();
    const std::size_t equals = both.find('=');
    if (equals != std::string::npos) option.values = {both.substr(0, equals), both.substr(equals + 1)};
    return equals != std::string::npos;
  }

  // After an option that is not in the table: a word that cannot be run, before an option or one that can.
  bool next_is_a_value() const {
    const auto runs = [](const std::string& word) {
      return !find_program(word).empty() || !find_program("./" + word).empty();
    };
    if (at_ + 1 >= arguments_.size() || is_option(arguments_[at_]) || runs(arguments_[at_])) return false;
    return is_option(arguments_[at_ + 1]) || runs(arguments_[at_ + 1]);
  }

  // Some options can be translated only with some values.
  static void narrow(Option& option) {
    const bool slurms = !option.name.ends_with("bind-to") && !option.name.ends_with("map-by");
    if ((option.meaning == Option::binding && find_binding(option.values[0]) == nullptr) ||
        (option.meaning == Option::mapping && !find_mapping(option.values[0]))) {
      option.meaning = Option::native;
      option.dialects = slurms ? kSlurm : kOpenMpi | kHydra;
    } else if (option.name.ends_with("-mpi") && option.values == Words{"list"}) {
      option.meaning = Option::runs_none;
    }
  }

  const Words& arguments_;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<Segment> read_command_line(const Words& arguments) {
  Reader reader(arguments);
  std::vector<Segment> segments{reader.segment()};
  while (!reader.done()) {
    reader.skip_colon();
    segments.push_back(reader.segment());
  }
  return segments;
}

const Binding* find_binding(const std::string& value) {
  const std::string word = lowered(value);
  const auto* found =
      std::ranges::find_if(kBindings, [&](Binding one) { return word == one.mpi || word == one.slurm; });
  return found != std::end(kBindings) ? found : nullptr;
}

std::optional<Mapping> find_mapping(const std::string& value) {
  Words parts = split(lowered(value), ":");
  std::erase(parts, "oversubscribe");
  if (parts.empty() || parts == Words{"slot"} || parts == Words{"block"}) return Mapping{};
  if (parts == Words{"node"} || parts == Words{"cyclic"}) return Mapping{true, 0};
  if (parts.size() == 3 && parts[0] == "ppr" && whole_number(parts[1]) > 0 && parts[2] == "node")
    return Mapping{false, whole_number(parts[1])};
  return std::nullopt;
}

}  // namespace kshmem::oshrun
