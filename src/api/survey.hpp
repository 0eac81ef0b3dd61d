// What kshmem-info and kshmem-check show. It is private to them, and comes from the library so that it is what a job
// would choose.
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

struct SurveyRoute {
  std::string kind;
  double rate;  // in GB/s, the least that its hardware should carry; 0 if that is not known
};

struct SurveyPe {
  std::string description;
  std::vector<SurveyRoute> routes;  // to each PE's GPU heap
};

}  // namespace kshmem

// Collective, after init. It connects the GPU and tries the transports even where the job would need neither.
extern "C" __attribute__((visibility("default"))) void kshmem_survey(std::vector<kshmem::SurveySection>& sections);
// After that.
extern "C" __attribute__((visibility("default"))) void kshmem_survey_routes(kshmem::SurveyPe& me);
// Collective, after that. Moves a job that is not on the gda path onto it, if that works. Returns whether it has.
extern "C" __attribute__((visibility("default"))) bool kshmem_survey_take_gda();
// Collective. It goes by the bootstrap, and so works whatever the routes do.
extern "C" __attribute__((visibility("default"))) void kshmem_survey_gather(const std::string& mine,
                                                                            std::vector<std::string>& all);
