// What a trace knows about a kernel's instructions. Zero always means that the source did not say.
// numaloc/trace/instructions.py mirrors the enumerations, and .nloc files store their numbers.
#pragma once

#include <cstdint>

namespace numaloc {

// Bit 0 reads and bit 1 writes.
enum class Operation : uint8_t { kRead = 1, kWrite = 2, kAtomic = 3 };
constexpr bool reads(Operation operation) { return static_cast<uint8_t>(operation) & 1; }
constexpr bool writes(Operation operation) { return static_cast<uint8_t>(operation) & 2; }

// The cache modifiers of PTX and Triton: .ca, .cg, .cs, .cv, .wb and .wt.
enum class CachePolicy : uint8_t { kUnknown, kDefault, kCa, kCg, kCs, kCv, kWb, kWt };
enum class Eviction : uint8_t { kUnknown, kNormal, kFirst, kLast };
enum class Scope : uint8_t { kUnknown, kNone, kWorkgroup, kDevice, kSystem };
enum class Ordering : uint8_t {
  kUnknown,
  kPlain,
  kVolatile,
  kRelaxed,
  kAcquire,
  kRelease,
  kAcquireRelease,
};
// A reduction (add, min, or, ...) leaves the same value in any order; the other two do not.
enum class AtomicKind : uint8_t { kUnknown, kReduction, kExchange, kCompareAndSwap };
enum class Known : uint8_t { kUnknown, kNo, kYes };

// A load, store or atomic in the kernel's code.
struct Site {
  uint32_t line = 0;    // 0 where unknown
  uint32_t column = 0;  // or the program counter, where the tracer gives that instead
  uint32_t width_bytes = 4;
  Operation operation = Operation::kRead;
  uint8_t width_inferred = 0;
  uint8_t scalar = 0;  // a uniform load, which goes through the scalar L1 where there is one
  CachePolicy cache_policy = {};
  Eviction eviction = {};
  Scope scope = {};
  Ordering ordering = {};
  AtomicKind atomic_kind = {};
  Known polled = {};       // a loop repeats it until it sees some value
  Known result_used = {};  // the kernel uses the value that an atomic returns
  Known to_lds = {};       // a load that lands in LDS without passing through registers
  Known same_value = {};   // workgroups that store to one address here store the same value
};

// The type of a matrix instruction's inputs.
enum class MatrixType : uint8_t {
  kUnknown,
  kFp64,
  kFp32,
  kTf32,
  kFp16,
  kBf16,
  kFp8,
  kInt8,
  kFp6,
  kFp4,
};
enum class MatrixKind : uint8_t {
  kUnknown,
  kVector,     // plain FMAs, on the vector units
  kWave,       // one wave's: MFMA, mma.sync
  kWarpgroup,  // wgmma
  kAsync,      // tcgen05
};

// What each wave of a stream executes in a compute op. The machine turns it into cycles.
struct Work {
  uint64_t matrix_flops = 0;
  uint32_t vector_instructions = 0;
  uint32_t lds_instructions = 0;
  uint32_t transcendental_instructions = 0;  // those of the vector instructions that are
  uint32_t spill_instructions = 0;           // loads and stores of spilled registers
  uint32_t lds_bytes = 0;                    // moved by the LDS instructions
  MatrixType matrix_type = {};
  MatrixKind matrix_kind = {};
  Known serial = {};  // the matrix and the vector work wait for each other's results
  uint8_t reserved = 0;
};

}  // namespace numaloc
