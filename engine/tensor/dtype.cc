#include "tabiya/engine/tensor/dtype.h"

namespace tabiya {

// The compiler's own binary16 type does the rounding; it stays out of the header because not every
// compiler that may include it has one.
Float16::Float16(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}

Float16::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

}  // namespace tabiya
