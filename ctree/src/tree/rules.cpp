#include <stdexcept>

#include "rule.hpp"

namespace ctree {

const std::vector<RuleEntry>& rules() {
  extern RuleEntry halving_rule(), puct_rule();
  static const std::vector<RuleEntry> entries = {halving_rule(), puct_rule()};
  return entries;
}

const RuleEntry& find_rule(const std::string& name) {
  for (const RuleEntry& entry : rules())
    if (entry.name == name) return entry;
  throw std::invalid_argument("there is no search rule named " + name);
}

}  // namespace ctree
