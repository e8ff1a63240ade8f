// Sampled pUCT (Hubert et al. 2021): one leaf a wave, and visit counts as the policy target.
#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "rule.hpp"

namespace ctree {
namespace {

class Puct : public Rule {
 public:
  explicit Puct(Forest& forest)
      : Rule(forest),
        noise_weight_(forest.settings["explore"] * forest.settings["root_noise_weight"]),
        noise_alpha_(forest.settings["root_dirichlet_alpha"]),
        priors_(forest.candidates),
        weights_(forest.candidates),
        order_(forest.candidates) {
    if (forest.simulations == 0) throw std::invalid_argument("simulations must be at least 1");
    const double base = forest.settings["pb_c_base"], init = forest.settings["pb_c_init"];
    for (int visits = 0; visits <= forest.nodes_per_tree; ++visits)
      exploration_.push_back(std::sqrt(visits) * (init + std::log((visits + base + 1) / base)));
  }

  void draw_edges(int root, int id) override {
    Random random = forest.random(root, id, Forest::kEdges);
    const int count = forest.sample_candidates(root, id, forest.candidates, 1, &random, priors_.data());
    if (id == forest.root_id(root) && noise_weight_ > 0 && count > 0) add_noise(count, random);
    // Edges are opened in order, so `select` need only look at the first closed one.
    std::iota(order_.begin(), order_.end(), 0);
    if (id == forest.root_id(root) || !forest.slot(root).continuous())
      std::sort(order_.begin(), order_.begin() + count, [this](int a, int b) {
        return priors_[a] != priors_[b] ? priors_[a] > priors_[b] : a < b;
      });
    for (int edge = 0; edge < count; ++edge)
      forest.add_edge(root, id, order_[edge], priors_[order_[edge]]);
  }

  int select(int root, int id) override {
    const Node& node = forest.node(id);
    if (node.opened == 0) return 0;
    const Edge* edges = forest.edges(id);
    const Normaliser normalised = forest.normaliser(root, id);
    const double exploration = exploration_[node.visits];
    int best = 0;
    double best_score = -std::numeric_limits<double>::infinity();
    for (int edge = 0; edge < node.opened; ++edge) {
      const Node& child = forest.node(edges[edge].child);
      const double score = normalised(child.q) + exploration * edges[edge].prior / (1 + child.visits);
      best = score > best_score ? edge : best;
      best_score = std::max(score, best_score);
    }
    if (node.opened == node.edge_count) return best;
    // An untried action is taken to be as good as the tried ones. The node's own estimate is left
    // out: where it is too low, the first action would collect visits with no rival.
    const double untried = normalised((node.value_sum - node.estimate) / (node.visits - 1));
    return untried + exploration * edges[node.opened].prior > best_score ? node.opened : best;
  }

  Outcome conclude(int root, float* action, float* target) override {
    const int id = forest.root_id(root);
    const Node& top = forest.node(id);
    int best = 0;
    for (int edge = 0; edge < top.opened; ++edge) {
      const Node &child = forest.child(id, edge), &leader = forest.child(id, best);
      weights_[edge] = static_cast<double>(child.visits) / forest.simulations;
      if (child.visits != leader.visits ? child.visits > leader.visits : child.q > leader.q)
        best = edge;
    }
    if (forest.temperature > 0) {
      for (int edge = 0; edge < top.opened; ++edge)
        priors_[edge] = std::pow(weights_[edge] / weights_[best], 1 / forest.temperature);
      Random random = forest.random(root, id, Forest::kChoice);
      best = draw_index(priors_.data(), top.opened, random);
    }
    forest.write_action(root, id, best, action);
    forest.write_target(root, weights_.data(), nullptr, target);
    return {best, top.value_sum / top.visits, root_q(root, best) - forest.value_under_prior(root)};
  }

 private:
  void add_noise(int count, Random& random) {
    for (int i = 0; i < count; ++i) weights_[i] = random.log_gamma(noise_alpha_);
    softmax(weights_.data(), count);
    for (int i = 0; i < count; ++i) priors_[i] += noise_weight_ * (weights_[i] - priors_[i]);
  }

  const double noise_weight_, noise_alpha_;
  std::vector<double> exploration_;  // by the parent's visits
  std::vector<double> priors_, weights_;
  std::vector<int> order_;
};

}  // namespace

RuleEntry puct_rule() {
  return {"puct",
          {{"root_noise_weight", 0.25, 0, 1, "Share of Dirichlet noise at a root."},
           {"root_dirichlet_alpha", 0.3, 1e-3, 1e3, "Concentration of that noise."},
           {"pb_c_init", 1.25, 0, 1000, "pUCT's exploration constant."},
           {"pb_c_base", 19652, 1, 1e9, "Visits over which that constant grows."}},
          make_rule<Puct>};
}

}  // namespace ctree
