// Runs the step that it is linked with, and checks the result. Usage: example-gemm-STEP [M N K]

#include <charconv>
#include <iostream>
#include <string_view>

#include "operands.hpp"

namespace {

constexpr int kLargest = 32768;

bool parse(std::string_view text, int multiple, int& extent) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
  return error == std::errc{} && end == text.data() + text.size() && extent > 0 &&
         extent <= kLargest && extent % multiple == 0;
}

}  // namespace

int main(int argc, char** argv) {
  const gemm::Step& step = gemm::steps().front();
  gemm::Extents size = step.example;
  const auto [m, n, k] = step.tile;
  if (argc != 1 && (argc != 4 || !parse(argv[1], m, size.m) || !parse(argv[2], n, size.n) ||
                    !parse(argv[3], k, size.k))) {
    std::cerr << "Usage: " << argv[0] << " [M N K]\nThey must be positive multiples of " << m
              << ", " << n << " and " << k << ", up to " << kLargest << ".\n";
    return 2;
  }
  try {
    const gemm::Operands operands(size, step.format, step.epilogue);
    step.launch(operands.problem());
    const auto [checked, wrong] = operands.verify();
    std::cout << step.name << ", " << size.m << " x " << size.n << " x " << size.k << ": " << wrong
              << " of " << checked << " elements are wrong\n";
    return wrong == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nThis needs a data-centre Blackwell GPU, or tcgen05-sim.\n";
    return 1;
  }
}
