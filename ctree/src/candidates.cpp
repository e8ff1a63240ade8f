// The actions on a node's edges. A node draws them only when the search first passes through it, and
// a continuous edge only when it is opened, so most simulations draw a single action.
#include <algorithm>
#include <functional>
#include <numeric>

#include "forest.hpp"

namespace ctree {

void Forest::draw_edges(int root, int id) {
  if (!trees_[root].slot->continuous()) return draw_discrete_edges(root, id);
  const bool at_root = id == root_id(root);
  // Below the root, halving follows the policy's mean.
  const int count = at_root || !settings_.halving ? settings_.candidates : 1;
  nodes_[id].edge_count = count;
  // The actions come from the policy itself, so its density must not weigh them a second time.
  Edge* edges = &edges_[first_edge(id)];
  const double prior = 1.0 / count;
  if (!at_root) {
    std::fill_n(edges, count, Edge{-1, prior});
    return;
  }
  Random random(trees_[root].seed, 0, kEdges);
  std::fill_n(per_edge_.begin(), count, prior);
  if (settings_.halving) {
    for (int edge = 0; edge < count; ++edge)
      candidates_of(root)[edge] = {0, settings_.temperature > 0 ? random.gumbel() : 0, 0, 0};
  } else {
    add_root_noise(root, random);
    std::sort(per_edge_.begin(), per_edge_.begin() + count, std::greater<>());
  }
  for (int edge = 0; edge < count; ++edge) edges[edge] = {-1, per_edge_[edge]};
}

void Forest::draw_discrete_edges(int root, int id) {
  const Slot& slot = *trees_[root].slot;
  const bool at_root = id == root_id(root);
  if (at_root) {
    root_log_probabilities(root, per_entry_.data());
  } else {
    int offset = 0;
    for (int size : slot.factors) {
      const int entry = slot.offset + offset;
      masked_log_softmax(policy_of(id) + entry, present_of(root) + entry, size, 1,
                         &per_entry_[offset]);
      offset += size;
    }
  }
  Random random(trees_[root].seed, id - root_id(root), kEdges);
  const bool sampled = settings_.halving ? at_root && settings_.temperature > 0
                                         : settings_.simulations > 0;
  const int count =
      sampler_.draw(slot, per_entry_.data(), settings_.candidates, sampled ? &random : nullptr);
  nodes_[id].edge_count = count;

  double total = 0;
  for (int i = 0; i < count; ++i)
    total += per_edge_[i] =
        std::exp(sampler_.choice(i).log_probability - sampler_.choice(0).log_probability);
  for (int i = 0; i < count; ++i) per_edge_[i] /= total;
  std::iota(order_.begin(), order_.begin() + count, 0);
  if (!settings_.halving) {
    if (at_root) add_root_noise(root, random);
    // Edges are opened in order, so the selection rule need only look at the first closed one.
    std::sort(order_.begin(), order_.begin() + count, [this](int a, int b) {
      return per_edge_[a] != per_edge_[b] ? per_edge_[a] > per_edge_[b] : a < b;
    });
  }
  for (int edge = 0; edge < count; ++edge) {
    const int drawn = order_[edge];
    edges_[first_edge(id) + edge] = {-1, per_edge_[drawn]};
    std::copy_n(sampler_.categories(drawn), slot.factors.size(), categories_of(id, edge));
    const DistinctSampler::Choice& choice = sampler_.choice(drawn);
    if (at_root)
      candidates_of(root)[edge] = {choice.log_probability,
                                   choice.perturbed - choice.log_probability, 0, 0};
  }
}

void Forest::root_log_probabilities(int root, double* out) const {
  const Slot& slot = *trees_[root].slot;
  const float* logits = policy_of(root_id(root)) + slot.offset;
  const uint8_t* legal = &legal_[static_cast<size_t>(root) * layout_.width + slot.offset];
  const double weight = settings_.halving ? settings_.prior_weight : 1;
  int offset = 0;
  for (int size : slot.factors) {
    masked_log_softmax(logits + offset, legal + offset, size, weight, out + offset);
    offset += size;
  }
}

// Mixes Dirichlet noise into the priors in per_edge_.
void Forest::add_root_noise(int root, Random& random) {
  const int count = nodes_[root_id(root)].edge_count;
  if (settings_.noise_weight == 0 || count == 0) return;
  for (int i = 0; i < count; ++i) weights_[i] = random.log_gamma(settings_.noise_alpha);
  const double top = *std::max_element(weights_.begin(), weights_.begin() + count);
  double total = 0;
  for (int i = 0; i < count; ++i) total += weights_[i] = std::exp(weights_[i] - top);
  for (int i = 0; i < count; ++i)
    per_edge_[i] += settings_.noise_weight * (weights_[i] / total - per_edge_[i]);
}

void Forest::own_raw_action(int root, int id, int edge, double* raw) const {
  const Slot& slot = *trees_[root].slot;
  double spread = settings_.simulations > 0 ? 1 : 0;
  if (settings_.halving) {
    const bool wide = edge > 1 && 2 * edge >= settings_.candidates;
    spread = edge == 0 ? settings_.jitter : wide ? settings_.wide_spread : settings_.spread;
  }
  Random random(trees_[root].seed, id - root_id(root), kFirstEdge + edge);
  const float* mean = policy_of(id) + slot.offset;
  const uint8_t* present = present_of(root) + slot.offset;
  for (int i = 0; i < slot.width; ++i)
    raw[i] = present[i] ? draw_raw(mean[i], mean[layout_.width + i], spread, random) : 0;
}

void Forest::encode_action(int root, int id, int edge, float* encoded) {
  const Tree& tree = trees_[root];
  const float* policy = policy_of(id);
  const uint8_t* present = present_of(root);
  // One stream for all of a node's edges: its candidates are compared beside the same team-mates.
  Random random(tree.seed, id - root_id(root), kTeammates);
  std::fill_n(encoded, layout_.width, 0.0f);
  for (const Slot& slot : layout_.slots) {
    const bool own = &slot == tree.slot;
    if (slot.continuous()) {
      if (own) own_raw_action(root, id, edge, per_entry_.data());
      for (int i = 0, entry = slot.offset; i < slot.width; ++i, ++entry) {
        if (!present[entry]) continue;
        const double raw = own ? per_entry_[i]
                               : draw_raw(policy[entry], policy[layout_.width + entry],
                                          settings_.jitter, random);
        encoded[entry] = static_cast<float>(squash(raw));
      }
      continue;
    }
    int entry = slot.offset;
    for (size_t factor = 0; factor < slot.factors.size(); entry += slot.factors[factor++]) {
      if (own) {
        encoded[entry + categories_of(id, edge)[factor]] = 1;
        continue;
      }
      // A sample, not the mode: a partner that mostly waits must not be planned as always waiting.
      const int size = slot.factors[factor];
      masked_log_softmax(policy + entry, present + entry, size, 1, per_entry_.data());
      for (int i = 0; i < size; ++i) per_entry_[i] = std::exp(per_entry_[i]);
      const int category = draw_index(per_entry_.data(), size, random);
      encoded[entry + category] = present[entry + category];
    }
  }
}

}  // namespace ctree
