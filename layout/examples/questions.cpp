// Questions that the compiler answers. This is plain C++: it needs no CUDA toolkit.

#include <layout/layout.hpp>

using namespace layout;

constexpr Fragment kS = c_fragment({.m = 128, .n = 128});
constexpr Fragment kP = p_fragment({.m = 128, .n = 128, .column = 32});
constexpr Fragment kO = c_fragment({.m = 128, .n = 256, .column = kS.end_column()});

// Where is P[5,7], and does the next MMA look for it there?
static_assert(kP(5, 7) == TmemPosition{.lane = 5, .column = 35, .bit = 16});
static_assert(agree(kP, a_fragment({.m = 128, .n = 128, .column = 32})));
// An accumulator cannot be fed to an MMA as it is.
static_assert(agree(kS, a_fragment({.m = 128, .n = 128})).cause == Agreement::Cause::packing);

// S and O fit, and do not overlap.
constexpr PlanCheck kPlan = check_plan({columns_of(kS), columns_of(kO)});
static_assert(kPlan.allocation == 512 && !kPlan.overlaps());

// An instruction 128 wide does not suit a tile 64 wide.
static_assert(check_tile({.m = 128, .n = 128}, {.m = 128, .n = 64, .k = 128}).axis == 'N');

// 32 threads read 16 bytes each, down a column of 128-byte rows.
constexpr Layout kColumn = strided(32, 128);
static_assert(bank_cost(kColumn, 16).conflicts() == 28);
static_assert(best_swizzle(kColumn, 16) == on_bytes(Swizzle::bytes128));

// The algebra works at compile time too.
static_assert(complement(strided(4, 2), 24) == nest(strided(2, 1), strided(3, 8)));
