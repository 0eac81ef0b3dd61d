#include "choice.hpp"

#include "none.hpp"
#include "src/support/error.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {

std::unique_ptr<Platform> choose_platform(const std::string& of_kernels, const std::string& wanted, bool may_emulate,
                                          std::vector<Verdict>& verdicts) {
  verdicts.clear();
  const auto go_without = [&](const std::string& absence) {
    verdicts.push_back({"none", true, "the GPU heap is host memory", {}});
    return make_no_platform(absence);
  };
  if (wanted == "none") return go_without("this PE has no GPU, since KSHMEM_PLATFORM is none");
  if (!of_kernels.empty() && wanted != "auto" && wanted != of_kernels) {
    throw Error("KSHMEM_PLATFORM is ", wanted, ", but the program's kernels were built for ", of_kernels);
  }
  std::vector<std::string> names{"cuda", "hip"};
  if (may_emulate) names.emplace_back("cpu");
  if (!of_kernels.empty() || wanted != "auto") names = {of_kernels.empty() ? wanted : of_kernels};
  std::string tried;
  for (const std::string& name : names) {
    std::unique_ptr<Platform> platform;
    const std::string problem = attempt([&] {
      platform.reset(reinterpret_cast<decltype(&kshmem_open_platform)>(plugin_entry(name, "kshmem_open_platform"))());
    });
    verdicts.push_back({name, problem.empty(), platform ? text(platform->devices(), " device(s)") : problem, {}});
    if (platform) return platform;
    tried += text(name, ": ", problem, ". ");
  }
  const std::string absence =
      text("no GPU can be used. ", tried, "To emulate one, ",
           of_kernels.empty() ? "set KSHMEM_PLATFORM=cpu" : "build the program with oshc++ --gpu=cpu");
  if (wanted != "auto") throw Error(absence);
  return go_without(absence);
}

}  // namespace kshmem
