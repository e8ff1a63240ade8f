#include "kernels.hpp"

namespace ctree {
namespace portable {

constexpr const char* kName = "portable";
// CI also builds this file with AVX-512's tile, to test that shape on any processor.
#if defined(CTREE_WIDE_TILE)
constexpr int kLanes = 16, kTileRows = 6, kTilePanels = 4;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kTileRows = 5, kTilePanels = 1;  // 20 of NEON's 32 registers
#else
constexpr int kLanes = 4, kTileRows = 2, kTilePanels = 1;
#endif

#include "kernels_body.hpp"

}  // namespace portable

const Kernels& portable_kernels() { return portable::kTable; }

}  // namespace ctree
