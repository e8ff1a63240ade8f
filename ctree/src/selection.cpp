// Which edge a simulation follows: sampled pUCT, or sequential halving.
#include <algorithm>
#include <limits>

#include "forest.hpp"

namespace ctree {
namespace {

constexpr double kTiny = 1e-12;

}  // namespace

double Forest::normalise(double value, double low, double high) const {
  return (std::clamp(value, low, high) - low) /
         std::max({high - low, settings_.min_value_range, kTiny});
}

int Forest::select_puct(int root, int id) const {
  const Tree& tree = trees_[root];
  const Node& node = nodes_[id];
  if (node.opened == 0) return 0;
  const Edge* edges = &edges_[first_edge(id)];
  const double scale = 1 / std::max({tree.high - tree.low, settings_.min_value_range, kTiny});
  const double exploration = exploration_[node.visits];
  // `normalise`, with its division out of the loop.
  const auto normalised = [&](double q) {
    return (std::min(std::max(q, tree.low), tree.high) - tree.low) * scale;
  };
  int best = 0;
  double best_score = -std::numeric_limits<double>::infinity();
  for (int edge = 0; edge < node.opened; ++edge) {
    const Node& child = nodes_[edges[edge].child];
    const double score = normalised(child.q) + exploration * edges[edge].prior / (1 + child.visits);
    best = score > best_score ? edge : best;
    best_score = std::max(score, best_score);
  }
  if (node.opened == node.edge_count) return best;
  // An untried action is taken to be as good as the tried ones. The node's own estimate is left out:
  // where it is too low, the first action would collect visits with no rival.
  const double untried = normalised((node.value_sum - node.estimate) / (node.visits - 1));
  return untried + exploration * edges[node.opened].prior > best_score ? node.opened : best;
}

// Below the root under halving: the edge whose share of visits lags its improved probability most.
int Forest::select_improved(int root, int id) {
  const Tree& tree = trees_[root];
  const Node& node = nodes_[id];
  if (node.edge_count == 1 || node.opened == 0) return 0;
  const Edge* edges = &edges_[first_edge(id)];
  const double mean = node.value_sum / node.visits;
  const auto boost = [&](double q) {
    return std::exp(settings_.sharpness * (normalise(q, tree.low, tree.high) - 1));
  };
  const double untried = boost(mean);
  double total = 0;
  for (int edge = 0; edge < node.edge_count; ++edge)
    total += per_edge_[edge] =
        edges[edge].prior * (edge < node.opened ? boost(nodes_[edges[edge].child].q) : untried);
  int best = 0;
  double best_lag = -std::numeric_limits<double>::infinity();
  for (int edge = 0; edge < std::min(node.opened + 1, node.edge_count); ++edge) {
    const double visits = edge < node.opened ? nodes_[edges[edge].child].visits : 0;
    const double lag = per_edge_[edge] / total - visits / node.visits;
    if (lag > best_lag) {
      best = edge;
      best_lag = lag;
    }
  }
  return best;
}

// Each of the ceil(log2(candidates)) phases gets an equal share of the simulations.
int Forest::waves_in_phase(int root) const {
  const int entrants = std::min(nodes_[root_id(root)].edge_count, settings_.simulations);
  int phases = 1;
  while ((1 << phases) < entrants) ++phases;
  return std::max(1, settings_.simulations / (phases * trees_[root].alive));
}

void Forest::finish_halving_wave(int root) {
  Tree& tree = trees_[root];
  const Node& top = nodes_[root_id(root)];
  const Edge* edges = &edges_[first_edge(root_id(root))];
  Candidate* candidates = candidates_of(root);
  int32_t* ranking = ranking_of(root);

  // Deeper returns drift together with the model's bias. Dropped candidates get the survivors' mean
  // drift too, or depth alone would lift the survivors above them, or sink them below.
  double drift = 0;
  for (int rank = 0; rank < tree.alive; ++rank)
    drift += (nodes_[edges[ranking[rank]].child].q - candidates[ranking[rank]].q) / tree.alive;
  for (int edge = 0; edge < top.opened; ++edge) candidates[edge].q += drift;
  for (int rank = 0; rank < tree.alive; ++rank)
    candidates[ranking[rank]].q = nodes_[edges[ranking[rank]].child].q;

  double low = candidates[0].q, high = low;
  for (int edge = 1; edge < top.opened; ++edge) {
    low = std::min(low, candidates[edge].q);
    high = std::max(high, candidates[edge].q);
  }
  for (int edge = 0; edge < top.opened; ++edge)
    candidates[edge].score = candidates[edge].log_prior +
                             settings_.sharpness * normalise(candidates[edge].q, low, high);
  const auto merit = [&](int edge) {
    return candidates[edge].score + settings_.temperature * candidates[edge].noise;
  };
  std::sort(ranking, ranking + tree.alive,
            [&](int a, int b) { return merit(a) != merit(b) ? merit(a) > merit(b) : a < b; });

  if (--tree.waves_left > 0) return;
  tree.alive = std::min(tree.alive, std::max(2, (tree.alive + 1) / 2));
  tree.waves_left = waves_in_phase(root);
}

}  // namespace ctree
