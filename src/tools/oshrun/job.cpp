#include "job.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace kshmem::oshrun {
namespace {

constexpr int kMostPes = 999'999'999;

int count_in(const Option& option, const std::string& what) {
  const Words words = split(option.values[0], " \t\r\n");
  const int count = words.size() == 1 ? whole_number(words[0]) : -1;
  if (count < 1 || count > kMostPes)
    throw Error(what, " must be a whole number from 1 up, not ", std::quoted(option.values[0]));
  return count;
}

int count_in(const Option& option) { return count_in(option, "the value of " + option.name); }

// MINUTES, MINUTES:SECONDS or HOURS:MINUTES:SECONDS, or after DAYS- the hours, minutes and seconds. 0 is no limit.
int slurm_seconds(const Option& option) {
  const std::string& time = option.values[0];
  const Words parts = split(time, "-:");
  const std::vector<int> units = time.find('-') != std::string::npos ? std::vector{86400, 3600, 60, 1}
                                 : parts.size() == 3                 ? std::vector{3600, 60, 1}
                                                                     : std::vector{60, 1};
  if (parts.empty() || parts.size() > units.size() || whole_number(std::ranges::min(parts, {}, whole_number)) < 0) {
    throw Error(option.name, " takes minutes, or a time such as 1:30:00, not ", std::quoted(time));
  }
  long long seconds = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) seconds += 1LL * whole_number(parts[i]) * units[i];
  return static_cast<int>(std::min<long long>(seconds, std::numeric_limits<int>::max()));
}

std::string variable_name(const Option& option, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, allowed)) {
    throw Error(option.name, " takes the name of a variable, not ", std::quoted(word),
                option.name == "-x" ? "; to keep srun off some nodes, use --exclude" : "");
  }
  return name;
}

class Interpreter {
 public:
  Interpreter(const std::vector<Segment>& segments, const Launcher& launcher) : launcher_(launcher) {
    job_.programs.resize(segments.size());
    for (std::size_t i = 0; i < segments.size(); ++i) {
      job_.programs[i].command = segments[i].command;
      for (const Option& option : segments[i].options) apply(option, job_.programs[i]);
    }
  }

  Job finish() {
    if (capital_n_ != 0) settle_capital_n();
    if (job_.programs.size() == 1 && job_.programs[0].pes == 0) job_.programs[0].pes = implied_pes();
    long long total = 0;
    for (Program& program : job_.programs) {
      if (program.pes == 0) throw Error("say how many PEs to start, as in: oshrun -n 2 ", program.command[0]);
      total += program.pes;
      locate(program);
    }
    if (total > kMostPes) throw Error("the number of PEs must be at most ", kMostPes);
    if (job_.nodes > known_nodes() && launcher_.dialect != kSlurm && (job_.names_hosts || job_.is_local()))
      throw Error("the job asks for ", job_.nodes, " nodes, and has ", known_nodes(), "; name them with --hosts");
    return job_;
  }

 private:
  // NAME, or NAME=VALUE.
  void export_variable(const Option& option, const std::string& word) {
    const std::string name = variable_name(option, word);
    if (name != word) setenv(name.c_str(), word.c_str() + name.size() + 1, 1);
    job_.exported.push_back(name);
  }

  // Those that oshrun carries out itself, whatever the launcher.
  bool apply_own(const Option& option, Program& program) {
    switch (option.meaning) {
      case Option::pes: program.pes = count_in(option, "the number of PEs"); return true;
      case Option::no_gpu: program.has_gpu = false; return true;
      case Option::no_mps: job_.wants_mps = false; return true;
      case Option::show: job_.only_show = true; return true;
      case Option::job_variable:
      case Option::program_variable: {
        const std::string assignment = text(variable_name(option, option.values[0]), '=', option.values[1]);
        if (option.meaning == Option::job_variable || job_.programs.size() == 1) {
          export_variable(option, assignment);
        } else {
          program.variables.push_back(assignment);
        }
        return true;
      }
      case Option::runs_none:
        throw Error(for_shell(option.typed), " would run no program; give it to the launcher itself");
      default: return false;
    }
  }

  // An mpirun that does not say what it is, is taken for a site's wrapper of Open MPI's, and gets that spelling of
  // the options that NVSHMEM's launcher has.
  void pass_to_unknown(const Option& option, Program& program) {
    const std::string name = launcher_.name() == "mpirun" ? option.name : "";
    if (name == "-ppn" || name == "--ppn") {
      job_.per_node = count_in(option);
    } else if (name == "-f" || name.ends_with("-hosts")) {
      program.passed_on += {name == "-f" ? "--hostfile" : "--host", option.values[0]};
    } else {
      program.passed_on += option.typed;
    }
  }

  // srun wants two dashes before a long name, and the others want each value as a word of its own.
  void pass_on(const Option& option, Program& program) const {
    if (option.meaning == Option::unknown) {
      program.passed_on += option.typed;
    } else if (launcher_.dialect == kSlurm) {
      const bool lacks_dash = option.name.size() > 2 && option.name[1] != '-';
      program.passed_on.push_back((lacks_dash ? "-" : "") + option.typed[0]);
      program.passed_on.insert(program.passed_on.end(), option.typed.begin() + 1, option.typed.end());
    } else {
      program.passed_on.push_back(option.name);
      program.passed_on += option.values;
    }
  }

  void add_hosts(const Option& option, Program& program) {
    const std::string& value = option.values[0];
    // srun takes a list with a slash for a file.
    const bool is_file = option.meaning == Option::host_file || value.find('/') != std::string::npos;
    const Hosts hosts = is_file ? read_host_file(value) : read_host_list(value);
    if (launcher_.dialect == kOpenMpi && !program.hosts.empty() && program.hosts_from_file != is_file) {
      // To Open MPI, a list beside a file picks some of the file's hosts.
      program.passed_on += {"--host", list_of(is_file ? program.hosts : hosts)};
      if (!is_file) return;
      program.hosts.clear();
    }
    program.hosts.insert(program.hosts.end(), hosts.begin(), hosts.end());
    program.hosts_from_file = is_file;
  }

  void apply(const Option& option, Program& program) {
    if (apply_own(option, program)) return;
    if (option.meaning == Option::hosts || option.meaning == Option::host_file) job_.names_hosts = true;
    if (launcher_.dialect == kUnknown) return pass_to_unknown(option, program);
    const std::string value = option.values.empty() ? "" : option.values[0];
    switch (option.meaning) {
      case Option::per_node: job_.per_node = count_in(option); break;
      case Option::nodes: job_.nodes = count_in(option); break;
      case Option::nodes_or_per_node: capital_n_ = count_in(option); break;
      case Option::cores: job_.cores = count_in(option); break;
      case Option::seconds: job_.seconds = value == "0" ? 0 : count_in(option); break;
      case Option::slurm_time: job_.seconds = slurm_seconds(option); break;
      case Option::hosts:
      case Option::host_file: add_hosts(option, program); break;
      case Option::folder: program.folder = value; break;
      case Option::binding: job_.binding = find_binding(value); break;
      case Option::label: job_.label = true; break;
      case Option::implied: break;
      case Option::mapping: {
        const Mapping mapping = find_mapping(value).value_or(Mapping{});
        job_.cyclic = mapping.cyclic;
        if (mapping.per_node != 0) job_.per_node = mapping.per_node;
        break;
      }
      case Option::export_one:
        if (variable_name(option, value) == value) {
          export_variable(option, value);
        } else {
          program.variables.push_back(value);
        }
        break;
      case Option::export_list:
        for (const std::string& item : split(value, ",")) {
          if (lowered(item) != "all" && lowered(item) != "none") export_variable(option, item);
        }
        break;
      case Option::mca:
        if (launcher_.dialect == kOpenMpi) return pass_on(option, program);
        export_variable(
            option, text(option.name.ends_with("pmixmca") ? "PMIX" : "OMPI", "_MCA_", value, '=', option.values[1]));
        break;
      default: pass_on(option, program);
    }
  }

  int known_nodes() const {
    std::set<std::string> names;
    for (const Program& program : job_.programs) {
      for (const Host& host : program.hosts) names.insert(host.name);
    }
    return static_cast<int>(!names.empty() ? names.size() : std::max<std::size_t>(1, allocated_cores().size()));
  }

  // To Open MPI -N is the PEs on each node, and to srun the nodes. Often only one of the two is possible.
  void settle_capital_n() {
    const int n = capital_n_, nodes = known_nodes();
    const bool for_srun = launcher_.dialect == kSlurm && !launcher_.before_others;
    const bool counted = job_.names_hosts || job_.is_local() || !allocated_cores().empty();
    const bool may_be_nodes = n <= nodes || (for_srun && allocated_cores().empty());
    const bool may_be_per_node = job_.per_node == 0 && (!counted || 1LL * n * nodes >= job_.pes());
    if (counted && !may_be_nodes && !may_be_per_node)
      throw Error("-N ", n, " is neither the nodes nor the PEs on each of a job of ", job_.pes(), " PEs on ", nodes,
                  " nodes");
    const bool means_nodes = !may_be_per_node || (may_be_nodes && for_srun);
    (means_nodes ? job_.nodes : job_.per_node) = n;
    if (!means_nodes && may_be_nodes && nodes > 1 && 1LL * n * n != job_.pes())
      note(text("-N ", n,
                " is taken as Open MPI takes it, for the PEs on each node; --nodes gives the number of nodes"));
  }

  // 0 if the options do not say.
  int implied_pes() const {
    const int nodes = job_.nodes != 0 ? job_.nodes : known_nodes();
    long long pes = 1LL * job_.per_node * nodes;
    if (pes == 0 && std::ranges::all_of(job_.programs[0].hosts, &Host::slots)) {
      for (const Host& host : job_.programs[0].hosts) pes += host.slots;
    }
    if (pes == 0 && !allocated_cores().empty()) pes = std::max(0, whole_number(text_in("SLURM_NTASKS")));
    return static_cast<int>(std::min<long long>(pes, kMostPes + 1LL));
  }

  // The launchers differ in whether they look in the working folder, and in what they do if it is missing.
  void locate(Program& program) const {
    std::error_code ignored;
    if (job_.is_local() && !program.folder.empty() && !std::filesystem::is_directory(program.folder, ignored))
      throw Error("the working folder ", std::quoted(program.folder), " does not exist");
    std::string& name = program.command[0];
    if (name.empty()) throw Error("the program's name is empty");
    const bool bare = name.find('/') == std::string::npos;
    const bool in_folder =
        bare && find_program(name).empty() && !find_program(std::filesystem::path(".") / program.folder / name).empty();
    if (in_folder || name.starts_with('-')) name.insert(0, "./");
  }

  const Launcher& launcher_;
  Job job_;
  int capital_n_ = 0;
};

}  // namespace

Words Program::launch(const Words& earlier_variables) const {
  Words words = earlier_variables;
  if (!has_gpu) words += {"KSHMEM_PLATFORM=none", "CUDA_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=-1"};
  words += variables;
  if (words.empty()) return command;
  words.insert(words.begin(), "env");
  // env would take such a path for one more variable, run nothing, and succeed.
  if (command[0].find('=') != std::string::npos) words += {"/bin/sh", "-c", R"(exec "$0" "$@")"};
  return words += command;
}

int Job::pes() const {
  long long count = 0;
  for (const Program& program : programs) count += program.pes;
  return static_cast<int>(std::min<long long>(count, kMostPes));
}

int Job::gpu_pes() const {
  int count = 0;
  for (const Program& program : programs) count += program.has_gpu ? program.pes : 0;
  return count;
}

bool Job::passes_on(std::string_view name) const {
  const auto is_it = [&](const std::string& word) {
    const std::string before = word.substr(0, word.find('='));
    return before == text('-', name) || before == text("--", name);
  };
  return std::ranges::any_of(programs, [&](const Program& one) { return std::ranges::any_of(one.passed_on, is_it); });
}

bool Job::is_local() const {
  std::set<std::string> batch_hosts;
  for (const Host& host : text_in("LSB_HOSTS").empty() ? Hosts{} : read_host_list(text_in("LSB_HOSTS")))
    batch_hosts.insert(host.name);
  attempt([&] {
    for (const Host& host : read_host_file(text_in("PBS_NODEFILE"))) batch_hosts.insert(host.name);
  });
  return !names_hosts && whole_number(text_in("SLURM_JOB_NUM_NODES")) <= 1 && batch_hosts.size() <= 1 &&
         whole_number(text_in("NHOSTS")) <= 1 && !passes_on("rankfile") && !passes_on("rf") &&
         !passes_on("default-hostfile");
}

Words Job::placement() const {
  Words all;
  if (!names_hosts) return all;
  for (auto first = programs.begin(); first != programs.end();) {
    const auto next = std::find_if(first + 1, programs.end(), [](const Program& one) { return !one.hosts.empty(); });
    int count = 0;
    for (auto program = first; program != next; ++program) count += program->pes;
    Hosts hosts = first->hosts;
    if (hosts.empty()) {
      char own[256] = {};
      gethostname(own, sizeof(own) - 1);
      hosts.push_back({own, 0, {}});
    }
    if (nodes != 0 && nodes < std::ssize(hosts)) hosts.resize(static_cast<std::size_t>(nodes));
    all += place(hosts, count, per_node, cyclic);
    first = next;
  }
  return all;
}

Job make_job(const std::vector<Segment>& segments, const Launcher& launcher) {
  return Interpreter(segments, launcher).finish();
}

}  // namespace kshmem::oshrun
