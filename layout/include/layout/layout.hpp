/// @file
/// Everything that plain C++20 can use. Device code adds tiles.cuh.
#pragma once

#include <layout/banks.hpp>
#include <layout/notation.hpp>
#include <layout/partition.hpp>
#include <layout/questions.hpp>
#include <layout/registers.hpp>
#include <layout/scales.hpp>
#include <layout/smem.hpp>
#include <layout/tiling.hpp>
#include <layout/tmem.hpp>
