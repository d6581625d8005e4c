#pragma once

#include "sim/decode/decoder.hpp"

namespace sim {

void decode_mma(Decoder& decoder);
void decode_movmatrix(Decoder& decoder);

}  // namespace sim
