#include "survey.hpp"

#include <fstream>

#include "host_agent.hpp"
#include "include/kshmem/types.h"
#include "src/net/network.hpp"
#include "src/runtime/process.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

SurveySection build() {
  std::string plugins;
  for (const char* name : {"cuda", "hip", "cpu", "ofi", "ucx", "mlx5", "mpi", "nvtx"}) {
    if (plugin_built(name)) plugins += text(plugins.empty() ? "" : " ", name);
  }
  return {"build",
          {{"version", KSHMEM_VERSION},
           {"OpenSHMEM", text(SHMEM_MAJOR_VERSION, '.', SHMEM_MINOR_VERSION)},
           {"plug-ins", plugins}}};
}

// The first `considered` verdicts are the job's own, and the last of those is its choice if it works.
SurveySection judged(const char* title, const std::vector<Verdict>& verdicts, std::size_t considered) {
  SurveySection section{title, {}};
  for (const Verdict& verdict : verdicts) {
    const char* word = !verdict.works ? "rejected" : section.rows.size() < considered ? "chosen" : "works";
    section.rows.push_back({verdict.candidate,
                            text(word, ": ", verdict.detail, verdict.cure.empty() ? "" : ". Cure: ", verdict.cure),
                            {{"verdict", word}, {"detail", verdict.detail}, {"cure", verdict.cure}}});
  }
  return section;
}

SurveySection engines(const std::vector<Verdict>& verdicts) {
  SurveySection section = judged("triggered engines", verdicts, 0);
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i].works) section.rows[i].fields.emplace_back("nature", nature_of(verdicts[i]));
  }
  return section;
}

SurveySection transports(const Runtime& runtime) {
  std::vector<Verdict> verdicts = runtime.transports;
  const Pages memory(std::size_t{1} << 20);
  survey_network({runtime.node, runtime.settings, {}, {{memory.data(), memory.size()}, 2}}, verdicts);
  return judged("transports", verdicts, runtime.transports.size());
}

std::string network_of(const Runtime& runtime) {
  return runtime.channels.has_transport() ? runtime.transports.back().candidate : "";
}

bool by_gda(int pe, const Runtime& runtime) { return runtime.gda() != nullptr && runtime.gda()->reaches(pe); }

std::string way_to(int pe, const Runtime& runtime, const GpuSession& gpu) {
  if (gpu.direct(pe)) return gpu.wholly_direct(pe) ? "direct" : "direct, atomics by proxy";
  if (by_gda(pe, runtime)) return runtime.gda()->relayed() ? "by gda, with doorbells that the host relays" : "by gda";
  return text(runtime.triggers()->learns() ? "triggered where armed, else " : "", "by proxy over ", network_of(runtime),
              gpu.registration().rdma().works ? ", registered" : ", staged");
}

// 0 if the file is not there.
double read_number(const std::string& file) {
  double number = 0;
  std::ifstream(file) >> number;
  return std::max(number, 0.0);
}

// These two are in GB/s.
double rate_of_pcie(std::string bus) {
  std::ranges::transform(bus, bus.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::string folder = "/sys/bus/pci/devices/" + bus;
  return read_number(folder + "/max_link_speed") * read_number(folder + "/max_link_width") / 8;
}

double rate_of_nic(const std::string& device) {
  const std::string name = device.substr(0, device.find_first_of(":, "));
  const double gigabits = read_number("/sys/class/infiniband/" + name + "/ports/1/rate");
  return (gigabits > 0 ? gigabits : read_number("/sys/class/net/" + name + "/speed") / 1000) / 8;
}

SurveySection routes(const Runtime& runtime, GpuSession& gpu) {
  SurveySection section{"routes from PE 0", {}};
  const std::string network = network_of(runtime);
  for (int pe = 0; pe < runtime.node.n_pes(); ++pe) {
    const std::string why = !runtime.settings.forbids_direct() ? gpu.heap().reservation().rejection(pe)
                            : runtime.settings.path == "auto"  ? "KSHMEM_SHUFFLE is set"
                                                               : "KSHMEM_PATH=" + runtime.settings.path;
    const bool direct = gpu.direct(pe), learns = runtime.triggers()->learns();
    const bool mapped = runtime.spaces[kHostHeap].mapped(pe);
    const std::string way = way_to(pe, runtime, gpu);
    section.rows.push_back({text("PE ", pe),
                            text("GPU heap ", way, direct ? "" : " (" + why + ")", "; host spaces ",
                                 mapped ? "mapped" : "over " + network),
                            {{"path", direct                ? "direct"
                                      : by_gda(pe, runtime) ? "gda"
                                      : learns              ? "triggered"
                                                            : "proxy"},
                             {"way", way},
                             {"why not direct", direct ? "" : why},
                             {"transport", network},
                             {"host spaces", mapped ? "mapped" : "transport"}}});
  }
  return section;
}

}  // namespace
}  // namespace kshmem

void kshmem_survey(std::vector<kshmem::SurveySection>& sections) {
  using namespace kshmem;  // NOLINT(google-build-using-namespace)
  guarded("kshmem-info", [&] {
    Runtime& runtime = HostAgent{"kshmem-info"}.runtime();
    runtime.platform(true);
    GpuSession& gpu = runtime.connect_gpu();
    SurveySection settings{"settings", {}};
    for (const Setting& setting : settings_table()) {
      settings.rows.push_back({setting.name, setting.value(std::getenv)});
      // Stored reports have a renamed setting under its released name.
      if (setting.other_name != nullptr && std::string_view(setting.other_name).starts_with("KSHMEM_"))
        settings.rows.push_back({setting.other_name, setting.value(std::getenv)});
    }
    sections = {build(),
                {"job",
                 {{"launcher", runtime.node.bootstrap().name()},
                  {"PEs", text(runtime.node.n_pes())},
                  {"PEs on this node", text(runtime.node.pes().size())},
                  {"cores of PE 0", text(runtime.node.cores())},
                  {"channels", text(runtime.channels.all().size())}}},
                judged("platforms", runtime.platforms, runtime.platforms.size()),
                {"GPU",
                 {{"platform", runtime.platforms.back().candidate},
                  {"name", gpu.gpu().facts().name},
                  {"multiprocessors", text(gpu.multiprocessors())},
                  {"free memory", size_text(gpu.gpu().available())},
                  {"aperture", gpu.isolated() ? "private context" : "the application's context"}}},
                transports(runtime),
                judged("host spaces", {runtime.host_registration.verdict()}, 1),
                judged("GPU heap", {gpu.registration().rdma(), gpu.registration().gdrcopy()}, 2),
                engines(runtime.triggers()->verdicts()),
                judged("kernels driving the NIC", {runtime.survey_gda()}, runtime.gda() != nullptr ? 1 : 0),
                routes(runtime, gpu),
                settings};
  });
}

void kshmem_survey_routes(kshmem::SurveyPe& me) {
  using namespace kshmem;  // NOLINT(google-build-using-namespace)
  guarded("kshmem-check", [&] {
    constexpr double kLeastOfGpuLinks = 50;  // one link of XGMI, or two of NVLink
    Runtime& runtime = HostAgent{"kshmem-check"}.runtime();
    const Node& node = runtime.node;
    const GpuSession& gpu = runtime.connect_gpu();
    const Gpu::Facts facts = gpu.gpu().facts();
    const std::string bus = runtime.platform().bus(facts.ordinal);
    me.description =
        text(node.host().substr(0, node.host().find(' ')), ": ", facts.name, bus.empty() ? "" : " at ", bus);
    const Transport* transport = runtime.channels[0].transport();
    const double pcie = rate_of_pcie(bus), nic = transport != nullptr ? rate_of_nic(transport->facts().device) : 0;
    for (int pe = 0; pe < node.n_pes(); ++pe) {
      std::string way = way_to(pe, runtime, gpu);
      const std::string medium = pe == node.my_pe() ? "one GPU" : gpu.links().to(pe).medium;
      if (gpu.direct(pe)) {
        way.insert(std::strlen("direct"), (medium == "one GPU" ? " within " : " over ") + medium);
        me.routes.push_back({way, medium == "NVLink" || medium == "XGMI" ? kLeastOfGpuLinks
                                  : medium == "PCIe"                     ? pcie
                                                                         : 0});
      } else {
        way.erase(way.find("by "), std::strlen("by "));
        me.routes.push_back(node.same_machine(pe) ? SurveyRoute{way + ", on one machine", 0}
                                                  : SurveyRoute{way, nic / node.pes_on_host()});
      }
    }
  });
}

bool kshmem_survey_take_gda() {
  return kshmem::guarded("kshmem-check", [] { return kshmem::HostAgent{"kshmem-check"}.runtime().try_gda_too(); });
}

void kshmem_survey_gather(const std::string& mine, std::vector<std::string>& all) {
  kshmem::guarded("kshmem-check",
                  [&] { all = kshmem::HostAgent{"kshmem-check"}.runtime().node.bootstrap().allgather(mine); });
}
