#pragma once

#ifdef __CUDACC__
#define TCGEN05_HOST_DEVICE __host__ __device__
#define TCGEN05_DEVICE __device__ __forceinline__
#else
#define TCGEN05_HOST_DEVICE
#endif
