#include "tabiya/engine/tensor/dtype.h"

namespace tabiya {

// On Arm, g++ 12 knows the type only by its older name.
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

// The compiler's own binary16 type does the rounding; it stays out of the header because not every
// compiler that may include it has one.
Float16::Float16(float value) : bits(std::bit_cast<uint16_t>(static_cast<Half>(value))) {}

Float16::operator float() const { return static_cast<float>(std::bit_cast<Half>(bits)); }

}  // namespace tabiya
