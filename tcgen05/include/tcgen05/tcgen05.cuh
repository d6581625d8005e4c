/// @file
/// The whole library.
#pragma once

#include <tcgen05/alloc.cuh>
#include <tcgen05/cluster.cuh>
#include <tcgen05/commit.cuh>
#include <tcgen05/cp_async.cuh>
#include <tcgen05/cp_shift.cuh>
#include <tcgen05/cvt.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/im2col.cuh>
#include <tcgen05/launch.cuh>
#include <tcgen05/ld_spcompress.cuh>
#include <tcgen05/ld_st.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/math.cuh>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/mma.cuh>
#include <tcgen05/ring.cuh>
#include <tcgen05/st_async.cuh>
#include <tcgen05/target.cuh>
#include <tcgen05/tensormap_replace.cuh>
#include <tcgen05/threads.cuh>
#include <tcgen05/tma.cuh>
