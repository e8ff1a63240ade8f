// Sequential halving at the root (Danihelka et al. 2022), with a softmax of values as the target.
#include <algorithm>
#include <limits>

#include "rule.hpp"

namespace ctree {
namespace {

// Mean errors that a prior may outweigh. With fewer, a team swings between two equally good moves.
constexpr double kErrors = 3;

class Halving : public Rule {
 public:
  explicit Halving(Forest& forest)
      : Rule(forest),
        sharpness_(forest.settings["sharpness"]),
        prior_weight_(forest.settings["prior_weight"]),
        spread_(forest.settings["spread"]),
        races_(forest.capacity),
        candidates_(static_cast<size_t>(forest.capacity) * forest.candidates),
        ranking_(candidates_.size()),
        weights_(forest.candidates),
        prior_(forest.layout.max_slot_width) {}

  // Survivors have disjoint subtrees, so one leaf of each can be evaluated at once.
  int widest_wave() const override { return forest.candidates; }
  bool reads_root_value() const override {
    return forest.simulations == 0 || forest.layout.max_factors;
  }

  void draw_edges(int root, int id) override {
    const bool at_root = id == forest.root_id(root), continuous = forest.slot(root).continuous();
    const bool sampled = at_root && forest.temperature > 0;
    Random random = forest.random(root, id, Forest::kEdges);
    // Below the root, a continuous search follows the policy's mean.
    const int count =
        forest.sample_candidates(root, id, continuous && !at_root ? 1 : forest.candidates,
                                 at_root ? prior_weight_ : 1, sampled ? &random : nullptr,
                                 weights_.data());
    for (int edge = 0; edge < count; ++edge) forest.add_edge(root, id, edge, weights_[edge]);
    if (!at_root) return;
    for (int edge = 0; edge < count; ++edge) {
      Candidate& candidate = candidates_[first(root) + edge] = {};
      ranking_[first(root) + edge] = edge;
      if (continuous) {
        candidate.noise = sampled ? random.gumbel() : 0;
      } else {
        candidate.log_prior = forest.sampled(edge).log_prob;
        candidate.noise = forest.sampled(edge).perturbed - candidate.log_prior;
      }
    }
    races_[root].doubt = 1;
    start_phase(root, std::min(count, forest.simulations));
  }

  // The mean, samples, and for the second half samples at twice the std.
  double spread(int edge) const override {
    const bool wide = edge > 1 && 2 * edge >= forest.candidates;
    return edge == 0 ? forest.jitter : wide ? 2 * spread_ : spread_;
  }

  void start_wave(int root, int budget) override {
    int& alive = races_[root].alive;
    alive = std::min(alive, budget);
    for (int rank = 0; rank < alive; ++rank) forest.descend(root, ranking_[first(root) + rank]);
  }

  // Below the root: the edge whose share of visits lags its improved probability most.
  int select(int root, int id) override {
    const Node& node = forest.node(id);
    if (node.edge_count == 1 || node.opened == 0) return 0;
    const Edge* edges = forest.edges(id);
    const Normaliser normalised = forest.normaliser(root, id);
    const double sharpness = sharpness_after(node.visits - 1);
    const auto boost = [&](double q) { return std::exp(sharpness * (normalised(q) - 1)); };
    const double untried = boost(node.value_sum / node.visits);
    double total = 0;
    for (int edge = 0; edge < node.edge_count; ++edge)
      total += weights_[edge] =
          edges[edge].prior * (edge < node.opened ? boost(forest.child(id, edge).q) : untried);
    int best = 0;
    double best_lag = -std::numeric_limits<double>::infinity();
    for (int edge = 0; edge < std::min(node.opened + 1, node.edge_count); ++edge) {
      const double visits = edge < node.opened ? forest.child(id, edge).visits : 0;
      const double lag = weights_[edge] / total - visits / node.visits;
      if (lag > best_lag) best = edge, best_lag = lag;
    }
    return best;
  }

  void finish_wave(int root) override {
    Race& race = races_[root];
    const int id = forest.root_id(root), opened = forest.node(id).opened;
    Candidate* candidates = &candidates_[first(root)];
    int* ranking = &ranking_[first(root)];

    // Deeper returns drift together with the model's bias. Dropped candidates get the survivors'
    // mean drift too, or depth alone would lift the survivors above them, or sink them below.
    double drift = 0;
    for (int rank = 0; rank < race.alive; ++rank)
      drift += (forest.child(id, ranking[rank]).q - candidates[ranking[rank]].q) / race.alive;
    for (int edge = 0; edge < opened; ++edge) candidates[edge].q += drift;
    for (int rank = 0; rank < race.alive; ++rank)
      candidates[ranking[rank]].q = forest.child(id, ranking[rank]).q;

    const auto [lowest, highest] = std::minmax_element(
        candidates, candidates + opened, [](const auto& a, const auto& b) { return a.q < b.q; });
    const Normaliser normalised(lowest->q, highest->q, forest.min_value_range);
    const double sharpness = sharpness_after(forest.child(id, ranking[0]).visits - 1);
    // A prior that is a product over several factors, such as a team's agents, all but rules out a
    // move that they must change together. So it outweighs only what may be the model's error.
    const double error = std::min(kErrors * forest.min_value_range / normalised.range, 1.0);
    race.doubt = forest.slot(root).factors.size() > 1 ? error : 1;
    double floor = -std::numeric_limits<double>::infinity();
    for (int edge = 0; race.doubt < 1 && edge < opened; ++edge)
      floor = std::max(floor, candidates[edge].log_prior - sharpness * race.doubt);
    for (Candidate* one = candidates; one < candidates + opened; ++one)
      one->score = std::max(one->log_prior, floor) + sharpness * normalised(one->q);
    const auto merit = [&](int edge) {
      return candidates[edge].score + forest.temperature * candidates[edge].noise;
    };
    std::sort(ranking, ranking + race.alive,
              [&](int a, int b) { return merit(a) != merit(b) ? merit(a) > merit(b) : a < b; });
    if (--race.waves_left == 0) start_phase(root, std::min(race.alive, std::max(2, (race.alive + 1) / 2)));
  }

  Outcome conclude(int root, float* action, float* target) override {
    const int id = forest.root_id(root), best = ranking_[first(root)];
    const Node& top = forest.node(id);
    const Slot& slot = forest.slot(root);
    for (int edge = 0; edge < top.opened; ++edge) weights_[edge] = candidates_[first(root) + edge].score;
    softmax(weights_.data(), top.opened);
    // Factors that each learn their own share of two good moves would mix them into a bad one.
    if (const double lead = (1 - races_[root].doubt) / 2; lead > 0) {
      const int first = std::max_element(&weights_[0], &weights_[0] + top.opened) - &weights_[0];
      for (int edge = 0; edge < top.opened; ++edge)
        weights_[edge] += lead * ((edge == first) - weights_[edge]);
    }
    if (!slot.continuous()) forest.log_prior(root, id, prior_weight_, prior_.data());
    forest.write_target(root, weights_.data(), prior_.data(), target);
    forest.write_action(root, id, best, action);
    if (top.opened == 0) return {best, top.estimate, 0};
    // The best of a few random candidates is partly the one with the luckiest model error.
    if (slot.continuous() && forest.temperature == 0)
      for (int i = 0; i < slot.width; ++i) action[i] = static_cast<float>(squash(target[i]));
    double value = 0;
    for (int edge = 0; edge < top.opened; ++edge) value += weights_[edge] * root_q(root, edge);
    const double bare = slot.continuous() ? root_q(root, 0) : forest.value_under_prior(root);
    return {best, value, root_q(root, best) - bare};
  }

  double root_q(int root, int edge) const override { return candidates_[first(root) + edge].q; }

 private:
  struct Candidate {
    double log_prior, noise, q, score;
  };
  struct Race {
    int alive, waves_left;  // before the next cut
    double doubt;           // the share of the values' range that the prior may outweigh
  };

  size_t first(int root) const { return static_cast<size_t>(root) * forest.candidates; }

  // The more visits stand behind the values, the less the prior may outweigh them.
  double sharpness_after(int visits) const { return std::min(sharpness_ * (1 + visits / 50.0), 600.0); }

  // Each of the ceil(log2(candidates)) phases gets an equal share of the simulations.
  void start_phase(int root, int alive) {
    const int entrants = std::min(forest.node(forest.root_id(root)).edge_count, forest.simulations);
    int phases = 1;
    while ((1 << phases) < entrants) ++phases;
    races_[root].alive = alive;
    races_[root].waves_left = std::max(1, forest.simulations / (phases * std::max(1, alive)));
  }

  const double sharpness_, prior_weight_, spread_;
  std::vector<Race> races_;            // [capacity]
  std::vector<Candidate> candidates_;  // [capacity, candidates]
  std::vector<int> ranking_;           // [capacity, candidates] the root's edges, survivors first
  std::vector<double> weights_, prior_;
};

}  // namespace

RuleEntry halving_rule() {
  return {"halving",
          {{"sharpness", 5, 0, 600, "Logits between the best and the worst candidate."},
           {"prior_weight", 0.8, 0, 1,
            "Share of a discrete policy's logits that its target keeps. Below 1 it stays mixed."}},
          make_rule<Halving>};
}

}  // namespace ctree
