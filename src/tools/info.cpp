// kshmem-info: what was built, probed, chosen and rejected, as text or as JSON.
#include <shmem.h>

#include <cstdio>
#include <string_view>

#include "survey_json.hpp"

namespace {

constexpr const char* kUsage =
    "usage: kshmem-info [--json]\n"
    "Shows what was built, probed, chosen and rejected. Under oshrun it also shows the route to each PE.\n";

void print_json(const std::vector<kshmem::SurveySection>& sections) {
  std::puts(kshmem::survey_json(sections).c_str());
}

void print_text(const std::vector<kshmem::SurveySection>& sections) {
  for (const auto& [title, rows] : sections) {
    std::printf("%s\n", title.c_str());
    for (const auto& row : rows) std::printf("  %-27s %s\n", row.name.c_str(), row.text.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  bool json = false;
  for (int i = 1; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "-h" || option == "--help") return std::fputs(kUsage, stdout) < 0 ? 1 : 0;
    if (option != "--json") {
      std::fprintf(stderr, "kshmem-info: unknown option %s\n%s", argv[i], kUsage);
      return 2;
    }
    json = true;
  }
  shmem_init();
  std::vector<kshmem::SurveySection> sections;
  kshmem_survey(sections);
  if (shmem_my_pe() == 0) (json ? print_json : print_text)(sections);
  shmem_finalize();
  return 0;
}
