// Who moves on an edge, and for whose gain. The tree chooses for one slot, and the policy fills in
// the others. A team that plans jointly is one slot. Seats that take turns all use the same slot,
// and each node's edges are weighed by the values of the seat that moves there.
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

void Forest::carry_up(int root, int leaf, const float* value) {
  double* outcome = per_seat_.data();
  Range* ranges = &ranges_[static_cast<size_t>(root) * seats];
  std::copy_n(value, seats, outcome);
  for (int id = leaf; id >= 0; id = nodes_[id].parent) {
    Node& node = nodes_[id];
    const double share = 1.0 / ++node.visits;
    int best = -1;
    for (int edge = 0; optimism > 0 && edge < node.opened; ++edge) {
      const int child = edges(id)[edge].child;
      if (nodes_[child].visits && (best < 0 || nodes_[child].q > nodes_[best].q)) best = child;
    }
    const int chooser = nodes_[node.parent < 0 ? id : node.parent].mover;
    for (int seat = 0; seat < seats; ++seat) {
      Worth& own = worth(id)[seat];
      own.sum += outcome[seat];
      own.value = own.sum * share;
      if (best >= 0) {
        const Worth& next = worth(best)[seat];
        own.value += optimism * (next.reward + nodes_[best].discount * next.value - own.value);
      }
      outcome[seat] = own.reward + node.discount * outcome[seat];
      const double q = own.reward + node.discount * own.value;
      if (seat == chooser) node.q = q;
      if (seat == node.mover) node.value_sum = own.sum;
      if (node.weight < kLeastWeight) continue;
      ranges[seat] = {std::min(ranges[seat].low, q), std::max(ranges[seat].high, q)};
    }
  }
}

// The others get what the mover's improved policy gives them.
void Forest::write_values(int root, double own, float* values) const {
  const int id = root_id(root);
  for (int seat = 0; seat < seats; ++seat) {
    double value = nodes_[id].opened ? 0 : worth(id)[seat].value;
    for (int edge = 0; seat != nodes_[id].mover && edge < nodes_[id].opened; ++edge) {
      const Worth& next = worth(edges(id)[edge].child)[seat];
      value += root_weights_[edge] * (next.reward + child(id, edge).discount * next.value);
    }
    values[seat] = static_cast<float>(seat == nodes_[id].mover ? own : value);
  }
}

}  // namespace ctree
