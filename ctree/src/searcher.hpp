// Whole searches that never leave compiled code: blocks of roots, shared out over threads.
#pragma once

#include "nn/network.hpp"
#include "tree/rule.hpp"

namespace ctree {

class Searcher {
 public:
  Searcher(const ActionLayout& layout, const Settings& settings, int threads);
  ~Searcher();

  // latent: [roots.count, latent_size]. The roots' own policy and value are not read.
  void search(const Network& network, const float* latent, const Roots& roots,
              const Results& results);
  // That of the last search, if it had a single root.
  Forest& forest();

 private:
  struct Lane;
  void search_block(Lane& lane, Inference& inference, const Network& network, const float* latent,
                    const Roots& roots, const Results& results, int first, int count);

  ActionLayout layout_;
  Settings settings_;
  int threads_, block_roots_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace ctree
