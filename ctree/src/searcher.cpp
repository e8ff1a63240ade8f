#include "searcher.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <stdexcept>

#include "nn/threads.hpp"

namespace ctree {

// What one thread works in.
struct Searcher::Lane {
  Lane(const ActionLayout& layout, const Settings& settings, int roots)
      : forest(layout, settings, roots),
        reward(static_cast<size_t>(forest.max_wave()) * forest.seats),
        discount(forest.max_wave()),
        value(reward.size()),
        policy(size_t{2} * forest.max_wave() * layout.width),
        mover(forest.max_wave()) {}

  Forest forest;
  Floats reward, discount, value, policy;
  Floats states;  // [nodes, state_size]
  Floats wave;    // [max_wave, state_size]
  std::vector<int32_t> mover, without_policy;
};

Searcher::Searcher(const ActionLayout& layout, const Settings& settings, int threads)
    : layout_(layout), settings_(settings), threads_(threads) {
  if (threads < 1 || threads > 1024) throw std::invalid_argument("threads must be from 1 to 1,024");
  // Enough leaves a wave to pay for reading the weights, few enough trees to stay in the cache.
  block_roots_ = Forest(layout, settings, 1).max_wave() > 1 ? kBlockRows : 2 * kBlockRows;
  lanes_.push_back(std::make_unique<Lane>(layout, settings, block_roots_));
}

Searcher::~Searcher() = default;

Forest& Searcher::forest() { return lanes_[0]->forest; }

void Searcher::search(const Network& network, const float* latent, const Roots& roots,
                      const Results& results) {
  if (network.seats != forest().seats) throw std::invalid_argument("the network has other seats");
  const int lanes = std::clamp(roots.count, 1, std::max(threads_, allowed_threads()));
  while (static_cast<int>(lanes_.size()) < lanes)
    lanes_.push_back(std::make_unique<Lane>(layout_, settings_, block_roots_));
  const int block = std::min(block_roots_, (roots.count + lanes - 1) / lanes);
  std::atomic<int> next{0};
  const auto work = [&](int lane) {
    Inference inference(network, layout_);
    for (int first; (first = next.fetch_add(block)) < roots.count;)
      search_block(*lanes_[lane], inference, network, latent, roots, results, first,
                   std::min(block, roots.count - first));
  };
  std::vector<std::future<void>> others;
  for (int lane = 1; lane < lanes; ++lane)
    others.push_back(std::async(std::launch::async, work, lane));
  work(0);
  for (std::future<void>& other : others) other.get();
}

void Searcher::search_block(Lane& lane, Inference& inference, const Network& network,
                            const float* latent, const Roots& roots, const Results& results,
                            int first, int count) {
  Forest& forest = lane.forest;
  const size_t size = network.state_size(), latent_size = network.latent_size();
  const size_t width = layout_.width, per_tree = forest.nodes_per_tree;
  lane.states.resize(std::max(lane.states.size(), count * per_tree * size));
  lane.wave.resize(forest.max_wave() * size);
  latent += first * latent_size;
  for (int root = 0; root < count; ++root) {
    float* state = &lane.states[root * per_tree * size];
    std::fill(std::copy_n(latent + root * latent_size, latent_size, state), state + size, 0.0f);
  }
  std::fill_n(lane.value.begin(), count * forest.seats, 0.0f);
  inference.predict(latent, latent_size, count, forest.reads_root_value() ? lane.value.data() : nullptr,
                    lane.policy.data());
  forest.reset({count, lane.policy.data(), lane.value.data(), roots.slot + first,
                roots.mover + first, roots.present + first * width, roots.legal + first * width,
                roots.seed + first});

  const auto gather = [&](const std::vector<int32_t>& nodes) {
    for (size_t i = 0; i < nodes.size(); ++i)
      std::copy_n(&lane.states[nodes[i] * size], size, &lane.wave[i * size]);
  };
  while (const int leaves = forest.choose_parents()) {
    std::vector<int32_t>& wanting = lane.without_policy;
    wanting.clear();
    for (int parent : forest.parents())
      if (forest.lacks_policy(parent)) wanting.push_back(parent);
    gather(wanting);
    inference.predict(lane.wave.data(), size, wanting.size(), nullptr, lane.policy.data());
    for (size_t i = 0; i < wanting.size(); ++i)
      forest.set_policy(wanting[i], &lane.policy[i * 2 * width]);
    forest.draw_actions();

    gather(forest.parents());
    inference.advance(lane.wave.data(), forest.actions(), leaves, lane.reward.data(),
                      lane.discount.data(), lane.mover.data());
    inference.predict(lane.wave.data(), size, leaves, lane.value.data(), nullptr);
    for (int i = 0; i < leaves; ++i)
      std::copy_n(&lane.wave[i * size], size, &lane.states[forest.leaves()[i] * size]);
    forest.backup(lane.reward.data(), lane.discount.data(), lane.value.data(), lane.mover.data(),
                  nullptr);
  }
  const size_t at = first;
  forest.summarise({results.action + at * layout_.max_dimensions,
                    results.target + at * 2 * layout_.max_slot_width,
                    results.value + at * forest.seats, results.gain + at});
}

}  // namespace ctree
