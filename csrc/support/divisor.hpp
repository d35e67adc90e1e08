#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace numaloc {

// Division by a number fixed at run time. It is a shift, or else a multiplication.
class Divisor {
 public:
  explicit Divisor(uint64_t value)
      : value_(value),
        reciprocal_(UINT64_MAX / std::max<uint64_t>(value, 1)),
        shift_(std::has_single_bit(value) ? std::countr_zero(value) : -1) {}

  uint64_t value() const { return value_; }
  bool is_power_of_two() const { return shift_ >= 0; }

  friend uint64_t operator/(uint64_t number, const Divisor& by) {
    if (by.is_power_of_two()) return number >> by.shift_;
    // The product is at most one short.
    const auto quotient = static_cast<uint64_t>(__uint128_t{number} * by.reciprocal_ >> 64);
    return quotient + (number - quotient * by.value_ >= by.value_);
  }
  friend uint64_t operator%(uint64_t number, const Divisor& by) {
    return by.is_power_of_two() ? number & (by.value_ - 1) : number - number / by * by.value_;
  }

 private:
  uint64_t value_, reciprocal_;
  int shift_;
};

// Divides as a Divisor that is a power of two does, in a loop that can then be vectorised.
struct PowerOfTwo {
  int shift;

  friend uint64_t operator/(uint64_t number, PowerOfTwo by) { return number >> by.shift; }
  friend uint64_t operator%(uint64_t number, PowerOfTwo by) {
    return number & ((uint64_t{1} << by.shift) - 1);
  }
};

// Divides by any number in a loop that can be vectorised, as doubles do. It reads only the lowest
// 48 bits of a number, for which the quotient is exact.
class Reciprocal {
 public:
  explicit Reciprocal(uint64_t value)
      : middle_((static_cast<double>(value) - 1) / 2),
        reciprocal_(1 / static_cast<double>(value)) {}

  friend uint64_t operator/(uint64_t number, Reciprocal by) {
    constexpr uint64_t kLowest = (uint64_t{1} << 48) - 1;
    const auto shifted =
        std::bit_cast<double>(std::bit_cast<uint64_t>(kUnits) | (number & kLowest));
    return std::bit_cast<uint64_t>((shifted - kUnits - by.middle_) * by.reciprocal_ + kUnits) &
           kLowest;
  }

 private:
  static constexpr double kUnits = 0x1.8p52;  // near it, a double's lowest bit is worth 1

  double middle_, reciprocal_;
};

// Returns work(divisor), compiled once for a power of two and once for the rest.
template <class Work>
auto with_divisor(Divisor divisor, const Work& work) {
  return divisor.is_power_of_two() ? work(PowerOfTwo{std::countr_zero(divisor.value())})
                                   : work(divisor);
}

}  // namespace numaloc
