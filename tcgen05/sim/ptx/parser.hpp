#pragma once

#include <string>

#include "sim/ptx/syntax.hpp"

// Both throw Unsupported, with the line and the cause, for text that they cannot read.
namespace sim::ptx {

/// Reads a module's declarations. Function bodies are only skipped, so a large module opens
/// quickly.
Module parse_module(std::string name, std::string text);

Body parse_body(const Module& module, const Function& function);

}  // namespace sim::ptx
