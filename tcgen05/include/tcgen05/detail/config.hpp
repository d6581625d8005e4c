#pragma once

#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ < 13
#error "tcgen05 needs CUDA 13: install that toolkit, and compile with its nvcc"
#elif __cplusplus <= 201703L
#error "tcgen05 needs C++20: compile with -std=c++20"
#ifndef __CUDACC__
// Unlike nvcc, a host compiler goes on after #error and buries it. A missing file stops it.
#include <stopping, since tcgen05 needs -std=c++20>
#endif
#endif

#ifdef __CUDACC__
#define TCGEN05_HOST_DEVICE __host__ __device__
#define TCGEN05_DEVICE __device__ __forceinline__
#else
#define TCGEN05_HOST_DEVICE
#endif
