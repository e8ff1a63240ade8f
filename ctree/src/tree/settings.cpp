#include "settings.hpp"

#include <stdexcept>

#include "rule.hpp"

namespace ctree {

const std::vector<Setting>& common_settings() {
  static const std::vector<Setting> settings = {
      {"candidates", 8, 1, 4096, "Edges of a node."},
      {"simulations", 16, 0, 100000, "Nodes that a tree grows."},
      {"temperature", 0, 0, 100, "Randomness of the final choice; 0 is greedy."},
      {"explore", 0, 0, 1, "1 if the search collects, so that a rule may add noise."},
      {"min_value_range", 0, 0, 1e300, "Least denominator of the min-max normalisation."},
      {"seats", 1, 1, 1024, "Players who take turns in the tree, each with a value of its own."},
      {"optimism", 0, 0, 1, "How far a node's value leans from its mean return to its best edge."},
      {"spread", 1, 0, 100, "Multiplies the stds that continuous candidates are drawn with."},
      {"jitter", 0, 0, 100, "The same for actions that would otherwise be the policy's mean."},
  };
  return settings;
}

Settings::Settings(const std::string& rule, const std::map<std::string, double>& given)
    : rule_(rule) {
  for (const auto* declared : {&common_settings(), &find_rule(rule).settings}) {
    for (const Setting& setting : *declared) {
      const double value = given.count(setting.name) ? given.at(setting.name) : setting.value;
      if (!(setting.low <= value && value <= setting.high))
        throw std::invalid_argument(setting.name + " must be within its range");
      values_[setting.name] = value;
    }
  }
  for (const auto& entry : given)
    if (!values_.count(entry.first))
      throw std::invalid_argument(rule + " has no setting named " + entry.first);
}

}  // namespace ctree
