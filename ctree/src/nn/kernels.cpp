#include "kernels.hpp"

#include <atomic>
#include <stdexcept>

namespace ctree {
namespace {

// Fastest first.
std::vector<const Kernels*> supported() {
  std::vector<const Kernels*> sets;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f")) sets.push_back(&avx512_kernels());
  if (avx2) sets.push_back(&avx2_kernels());
#endif
  sets.push_back(&portable_kernels());
  return sets;
}

std::atomic<const Kernels*>& chosen() {
  static std::atomic<const Kernels*> set{supported().front()};
  return set;
}

}  // namespace

const Kernels& kernels() { return *chosen().load(); }

std::vector<std::string> available_kernels() {
  std::vector<std::string> names;
  for (const Kernels* set : supported()) names.push_back(set->name);
  return names;
}

void use_kernels(const std::string& name) {
  for (const Kernels* set : supported())
    if (name == set->name) return chosen().store(set);
  throw std::invalid_argument("this processor cannot run the kernels named '" + name + "'");
}

}  // namespace ctree
