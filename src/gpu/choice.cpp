#include "choice.hpp"

#include "src/support/error.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {

std::unique_ptr<Platform> choose_platform(const std::string& of_kernels, const std::string& wanted,
                                          std::vector<Verdict>& verdicts) {
  if (!of_kernels.empty() && wanted != "auto" && wanted != of_kernels) {
    throw Error("KSHMEM_PLATFORM is ", wanted, ", but the program's kernels were built for ", of_kernels);
  }
  std::vector<std::string> names{"cuda", "hip", "cpu"};
  if (!of_kernels.empty() || wanted != "auto") names = {of_kernels.empty() ? wanted : of_kernels};
  verdicts.clear();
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
  throw Error("no GPU can be used. ", tried, "Without one, build the program with oshc++ --gpu=cpu");
}

}  // namespace kshmem
