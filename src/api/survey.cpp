#include "survey.hpp"

#include "host_agent.hpp"
#include "include/kshmem/types.h"
#include "src/net/network.hpp"
#include "src/runtime/process.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

SurveySection build() {
  std::string plugins;
  for (const char* name : {"cuda", "hip", "cpu", "ofi", "ucx", "mpi", "nvtx"}) {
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

SurveySection routes(const Runtime& runtime, GpuSession& gpu) {
  SurveySection section{"routes from PE 0", {}};
  const std::string network = runtime.channels.has_transport() ? runtime.transports.back().candidate : "";
  for (int pe = 0; pe < runtime.node.n_pes(); ++pe) {
    const std::string why = !runtime.settings.forbids_direct() ? gpu.heap().reservation().rejection(pe)
                            : runtime.settings.path == "auto"  ? "KSHMEM_SHUFFLE is set"
                                                               : "KSHMEM_PATH=" + runtime.settings.path;
    const bool direct = gpu.direct(pe), learns = runtime.triggers()->learns();
    const bool mapped = runtime.spaces[kHostHeap].mapped(pe);
    const char* data = gpu.registration().rdma().works ? "registered" : "staged";
    const std::string way =
        direct ? "direct" : text(learns ? "triggered where armed, else " : "", "by proxy over ", network, ", ", data);
    section.rows.push_back({text("PE ", pe),
                            text("GPU heap ", way, direct ? "" : " (" + why + ")", "; host spaces ",
                                 mapped ? "mapped" : "over " + network),
                            {{"path", direct   ? "direct"
                                      : learns ? "triggered"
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
                routes(runtime, gpu),
                settings};
  });
}
