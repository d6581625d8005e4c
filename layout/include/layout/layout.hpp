/// @file
/// Everything that plain C++20 can use. Device code includes tiles.cuh.
#pragma once

#include <layout/registers.hpp>
#include <layout/smem.hpp>
#include <layout/tmem.hpp>
#include <layout/value.hpp>
