// The survey as kshmem-info --json prints it.
#pragma once

#include "src/api/survey.hpp"
#include "src/support/text.hpp"

namespace kshmem {

inline std::string survey_json(const SurveyRow& row) {
  std::string members;
  for (const auto& [name, value] : row.fields)
    members += text(members.empty() ? "" : ", ", json_string(name), ": ", json_string(value));
  return members.empty() ? json_string(row.text) : "{" + members + "}";
}

inline std::string survey_json(const std::vector<SurveySection>& sections) {
  std::string all = "{\n  \"format\": 1";
  for (const auto& [title, rows] : sections) {
    all += text(",\n  ", json_string(title), ": {");
    const char* comma = "";
    for (const auto& row : rows)
      all += text(std::exchange(comma, ","), "\n    ", json_string(row.name), ": ", survey_json(row));
    all += "\n  }";
  }
  return all + "\n}";
}

}  // namespace kshmem
