#pragma once

#include <array>
#include <string_view>

namespace sim {

/// The names that findings carry, and that can be silenced. docs/rules.md explains each.
inline constexpr auto kRules = std::to_array<std::string_view>({"accumulator-as-operand",
                                                                "assertion",
                                                                "barrier-count",
                                                                "dependent-launch",
                                                                "divergent-barrier",
                                                                "divergent-warp",
                                                                "exit-in-flight",
                                                                "global-out-of-bounds",
                                                                "hang",
                                                                "illegal-descriptor",
                                                                "illegal-operand",
                                                                "illegal-tensor-map",
                                                                "invalid-ptx",
                                                                "lane-race",
                                                                "local-out-of-bounds",
                                                                "mbarrier-init-race",
                                                                "mbarrier-misuse",
                                                                "misaligned-address",
                                                                "missing-proxy-fence",
                                                                "narrow-scope",
                                                                "pair-allocation",
                                                                "param-out-of-bounds",
                                                                "peer-exited",
                                                                "peer-not-started",
                                                                "phase-overrun",
                                                                "proxy-fence-after-copy",
                                                                "proxy-fence-after-read",
                                                                "refused-launch",
                                                                "setmaxnreg",
                                                                "shared-out-of-bounds",
                                                                "shared-race",
                                                                "swizzle-alignment",
                                                                "swizzle-mismatch",
                                                                "tcgen05-fence",
                                                                "tensor-map-fence",
                                                                "tensor-map-race",
                                                                "tma-store-overrun",
                                                                "tmem-allocation",
                                                                "tmem-bad-free",
                                                                "tmem-leak",
                                                                "tmem-out-of-bounds",
                                                                "tmem-race",
                                                                "tmem-unallocated",
                                                                "trap",
                                                                "unawaited-load",
                                                                "unawaited-store",
                                                                "unwritten-read",
                                                                "wgmma-race",
                                                                "wrong-phase"});

}  // namespace sim
