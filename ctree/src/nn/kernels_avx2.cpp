#include "kernels.hpp"

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace ctree {
namespace avx2 {

constexpr const char* kName = "avx2";
constexpr int kLanes = 8, kTileRows = 6, kTilePanels = 1;  // 12 of the 16 registers

#include "kernels_body.hpp"

}  // namespace avx2
}  // namespace ctree

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const ctree::Kernels& ctree::avx2_kernels() { return avx2::kTable; }

#endif
