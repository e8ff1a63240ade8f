// From finished trees to the action to take and the policy to learn.
#include <algorithm>
#include <stdexcept>

#include "forest.hpp"

namespace ctree {

void Forest::summarise(const Results& results) {
  const size_t dimensions = layout_.max_dimensions, target_size = 2 * layout_.max_slot_width;
  for (int root = 0; root < root_count_; ++root) {
    if (!leaves_.empty() || trees_[root].size < nodes_per_tree_)
      throw std::logic_error("the search has not finished");
    const Node& top = nodes_[root_id(root)];
    const Edge* edges = &edges_[first_edge(root_id(root))];
    const Candidate* candidates = candidates_of(root);
    const bool continuous = trees_[root].slot->continuous();
    int chosen = 0;
    double value = top.value_sum / top.visits, gain = 0;
    if (top.opened > 0) {
      chosen = settings_.halving ? weigh_by_values(root, weights_.data())
                                 : weigh_by_visits(root, weights_.data());
      const auto q = [&](int edge) {
        return settings_.halving ? candidates[edge].q : nodes_[edges[edge].child].q;
      };
      double improved = 0, bare = 0, mass = 0;
      for (int edge = 0; edge < top.opened; ++edge) {
        improved += weights_[edge] * q(edge);
        bare += edges[edge].prior * q(edge);
        mass += edges[edge].prior;
      }
      gain = q(chosen) - (settings_.halving && continuous ? q(0) : bare / mass);
      if (settings_.halving) value = improved;
    }
    float* action = results.action + root * dimensions;
    float* target = results.target + root * target_size;
    std::fill_n(action, dimensions, 0.0f);
    std::fill_n(target, target_size, 0.0f);
    if (continuous) {
      write_continuous(root, chosen, weights_.data(), action, target);
    } else {
      write_discrete(root, chosen, weights_.data(), action, target);
    }
    results.value[root] = static_cast<float>(value);
    results.gain[root] = static_cast<float>(gain);
  }
}

int Forest::weigh_by_visits(int root, double* weights) {
  const Node& top = nodes_[root_id(root)];
  const Edge* edges = &edges_[first_edge(root_id(root))];
  int best = 0;
  for (int edge = 0; edge < top.opened; ++edge) {
    const Node &child = nodes_[edges[edge].child], &leader = nodes_[edges[best].child];
    weights[edge] = static_cast<double>(child.visits) / settings_.simulations;
    if (child.visits != leader.visits ? child.visits > leader.visits : child.q > leader.q)
      best = edge;
  }
  if (settings_.temperature == 0) return best;
  for (int edge = 0; edge < top.opened; ++edge)
    per_edge_[edge] = std::pow(weights[edge] / weights[best], 1 / settings_.temperature);
  Random random(trees_[root].seed, 0, kChoice);
  return draw_index(per_edge_.data(), top.opened, random);
}

int Forest::weigh_by_values(int root, double* weights) {
  const int count = nodes_[root_id(root)].opened;
  const Candidate* candidates = candidates_of(root);
  double top = candidates[0].score, total = 0;
  for (int edge = 1; edge < count; ++edge) top = std::max(top, candidates[edge].score);
  for (int edge = 0; edge < count; ++edge)
    total += weights[edge] = std::exp(candidates[edge].score - top);
  for (int edge = 0; edge < count; ++edge) weights[edge] /= total;
  return ranking_of(root)[0];
}

// A Gaussian's log-likelihood of weighted samples depends only on their mean and variance.
void Forest::write_continuous(int root, int chosen, const double* weights, float* action,
                              float* target) {
  const int id = root_id(root), width = trees_[root].slot->width;
  double* raw = per_entry_.data();
  own_raw_action(root, id, chosen, raw);
  for (int i = 0; i < width; ++i) action[i] = static_cast<float>(squash(raw[i]));
  // Moments about the policy's mean, which keeps small variances exact in single precision.
  const float* centre = policy_of(id) + trees_[root].slot->offset;
  const uint8_t* present = present_of(root) + trees_[root].slot->offset;
  float *mean = target, *variance = target + layout_.max_slot_width;
  for (int edge = 0; edge < nodes_[id].opened; ++edge) {
    own_raw_action(root, id, edge, raw);
    for (int i = 0; i < width; ++i) {
      const double step = raw[i] - centre[i];
      mean[i] += static_cast<float>(weights[edge] * step);
      variance[i] += static_cast<float>(weights[edge] * step * step);
    }
  }
  for (int i = 0; i < width; ++i) {
    variance[i] = present[i] ? std::max(0.0f, variance[i] - mean[i] * mean[i]) : 0;
    mean[i] = present[i] ? mean[i] + centre[i] : 0;
  }
  // The best of a few random candidates is partly the one with the luckiest model error.
  if (settings_.halving && settings_.temperature == 0 && nodes_[id].opened > 0)
    for (int i = 0; i < width; ++i) action[i] = static_cast<float>(squash(mean[i]));
}

// Each factor's marginal probabilities. Under halving, the candidates share out only the mass that
// the prior gave them; actions that were not tried keep theirs.
void Forest::write_discrete(int root, int chosen, const double* weights, float* action,
                            float* target) {
  const Slot& slot = *trees_[root].slot;
  const int id = root_id(root), count = nodes_[id].opened;
  std::copy_n(categories_of(id, chosen), slot.factors.size(), action);
  double* marginal = per_entry_.data();
  const bool keep_untried = settings_.halving || count == 0;
  root_log_probabilities(root, marginal);
  for (int i = 0; i < slot.width; ++i) marginal[i] = keep_untried ? std::exp(marginal[i]) : 0;
  double mass = keep_untried ? 0 : 1;
  for (int edge = 0; edge < count; ++edge)
    mass += per_edge_[edge] = keep_untried ? std::exp(candidates_of(root)[edge].log_prior) : 0;
  for (int edge = 0; edge < count; ++edge) {
    int offset = 0;
    for (size_t factor = 0; factor < slot.factors.size(); offset += slot.factors[factor++])
      marginal[offset + categories_of(id, edge)[factor]] += mass * weights[edge] - per_edge_[edge];
  }
  for (int i = 0; i < slot.width; ++i) target[i] = static_cast<float>(std::max(marginal[i], 0.0));
}

}  // namespace ctree
