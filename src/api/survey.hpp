// What kshmem-info shows. It is private to that tool, and comes from the library so that it is what a job would choose.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace kshmem {

struct SurveyRow {
  std::string name, text;
  std::vector<std::pair<std::string, std::string>> fields = {};  // if there are any, JSON has them in place of the text
};

struct SurveySection {
  std::string title;
  std::vector<SurveyRow> rows;
};

}  // namespace kshmem

// Collective, after init. It connects the GPU and tries the transports even where the job would need neither.
extern "C" __attribute__((visibility("default"))) void kshmem_survey(std::vector<kshmem::SurveySection>& sections);
