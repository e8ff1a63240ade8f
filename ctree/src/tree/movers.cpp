// Who moves on an edge. The tree chooses for one slot, and the policy fills in the others.
#include <algorithm>

#include "forest.hpp"

namespace ctree {

void Forest::encode_action(int root, int id, int edge, float* encoded) {
  const float* policy = policy_of(id);
  const uint8_t* present = present_of(root);
  // One stream for all of a node's edges: its candidates are compared beside the same team-mates.
  Random stream = random(root, id, kTeammates);
  std::fill_n(encoded, layout.width, 0.0f);
  for (const Slot& other : layout.slots) {
    const bool own = &other == &slot(root);
    if (other.continuous()) {
      if (own) raw_action(root, id, edge, per_entry_.data());
      for (int i = 0, entry = other.offset; i < other.width; ++i, ++entry) {
        if (!present[entry]) continue;
        const double raw =
            own ? per_entry_[i] : draw_raw(policy[entry], policy[layout.width + entry], jitter, stream);
        encoded[entry] = static_cast<float>(squash(raw));
      }
      continue;
    }
    int entry = other.offset;
    for (size_t factor = 0; factor < other.factors.size(); entry += other.factors[factor++]) {
      if (own) {
        encoded[entry + categories_of(id, edge)[factor]] = 1;
        continue;
      }
      // A sample, not the mode: a partner that mostly waits must not be planned as always waiting.
      const int size = other.factors[factor];
      masked_log_softmax(policy + entry, present + entry, size, 1, per_entry_.data());
      for (int i = 0; i < size; ++i) per_entry_[i] = std::exp(per_entry_[i]);
      const int category = draw_index(per_entry_.data(), size, stream);
      encoded[entry + category] = present[entry + category];
    }
  }
}

}  // namespace ctree
