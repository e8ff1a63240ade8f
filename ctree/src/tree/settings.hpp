// A search's settings, by name. Each is declared once: in settings.cpp, or by the rule that reads it.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace ctree {

struct Setting {
  std::string name;
  double value, low, high;  // its default, and its range
  std::string doc;
};

// Those of every search.
const std::vector<Setting>& common_settings();

class Settings {
 public:
  Settings() = default;
  // Refuses a name that neither the search nor the rule declares, and a value out of its range.
  Settings(const std::string& rule, const std::map<std::string, double>& given);

  const std::string& rule() const { return rule_; }
  double operator[](const std::string& name) const { return values_.at(name); }

 private:
  std::string rule_;
  std::map<std::string, double> values_;
};

}  // namespace ctree
