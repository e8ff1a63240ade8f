// Counter-based random numbers. A stream is named by (seed, node, purpose), so a draw depends
// neither on the batch nor on the order in which nodes are visited.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace ctree {

inline const auto kNormalQuantiles = [] {
  std::array<float, 4096> table{};
  for (size_t i = 0; i < table.size(); ++i) {
    double x = 0;
    for (int step = 0; step < 16; ++step)  // Newton's method
      x -= (std::erfc(-x * M_SQRT1_2) / 2 - (i + 0.5) / table.size()) * std::sqrt(2 * M_PI) * std::exp(x * x / 2);
    table[i] = static_cast<float>(x);
  }
  return table;
}();

class Random {
 public:
  Random(uint64_t seed, uint64_t node, uint64_t purpose)
      : state_(mix(mix(seed) + (node << 32) + purpose)) {}

  // In (0, 1), ends excluded.
  double uniform() {
    state_ += 0x9e3779b97f4a7c15ULL;
    return (static_cast<double>(mix(state_) >> 12) + 0.5) * 0x1p-52;
  }

  // One of 4,096 evenly spaced quantiles: a search draws too many to take a logarithm for each.
  double normal() {
    state_ += 0x9e3779b97f4a7c15ULL;
    return kNormalQuantiles[mix(state_) >> 52];
  }

  double gumbel() { return -std::log(-std::log(uniform())); }

  // Logarithm of a Gamma(shape, 1) draw (Marsaglia and Tsang); small shapes would underflow.
  double log_gamma(double shape) {
    const double boost = std::log(uniform()) / shape;
    const double d = shape + 1 - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    for (;;) {
      const double x = normal(), root = 1 + c * x, v = root * root * root;
      if (v > 0 && std::log(uniform()) < 0.5 * x * x + d - d * v + d * std::log(v))
        return std::log(d * v) + boost;
    }
  }

 private:
  // The SplitMix64 finaliser.
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  uint64_t state_;
};

}  // namespace ctree
