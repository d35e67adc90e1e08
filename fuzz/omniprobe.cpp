// Every parsing path, and a cut wherever find_cut allows one, gives the same log.
#include "checks.hpp"
#include "readers/omniprobe/scanner.hpp"
#include "readers/recording/assemble.hpp"

namespace {

constexpr numaloc::NamedRange kNamed[] = {{4, 4096}, {0x7f0f'8000'0040, 0x7f10'0000'0040}};

using namespace numaloc;
using namespace numaloc::omniprobe;

// A copy, so that the sanitizer sees a read past either end of a piece.
Log scan_copy(std::string_view text, const ScanOptions& options) {
  const std::vector<char> copy(text.begin(), text.end());
  return scan({copy.data(), copy.size()}, options);
}

std::string outcome(Log log) {
  // Reading stops at a refusal, so only that is reported.
  if (log.refusal) return std::to_string(log.refusal->first) + log.refusal->second;
  log.close();
  // A torn record at the end of a piece is "cut short", and elsewhere "cut short or garbled".
  for (auto& entry : log.damage.earliest) entry.second.clear();
  std::string all = fuzz::fingerprint(log.damage) + " " + std::to_string(log.lines);
  Progress progress;
  for (auto& [key, recording] : log.dispatches) {
    all += " " + std::to_string(key.first) + key.second;
    if (!recording) continue;
    try {
      const Assembly assembly = assemble(std::move(*recording), {true, {}, kNamed}, progress);
      if (assembly.program) all += fuzz::fingerprint(*assembly.program);
    } catch (const InputError& error) {
      all += error.what();
    }
  }
  return all;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text(data, size);
  const std::string expected = outcome(scan_copy(text, {ScanPath::kGeneral}));
  for (const ScanPath path : {ScanPath::kFastest, ScanPath::kAvx2, ScanPath::kPortable}) {
    fuzz::check(outcome(scan_copy(text, {path})) == expected, "every path agrees");
  }
  // Damage goes unseen in addresses that are passed over, so this has nothing to agree with.
  outcome(scan_copy(text, {.wants = [](const DispatchKey& key) { return key.first != 3; }}));

  if (const auto cut = find_cut(text.substr(size / 2))) {
    Log log = scan_copy(text.substr(0, size / 2 + *cut), {ScanPath::kFastest});
    // Halves that are equal down to their timestamp, which no tracer writes, could pair either way.
    const bool pairs_across = !log.halves.empty() || log.expected_twin;
    log.append(
        deserialise(serialise(scan_copy(text.substr(size / 2 + *cut), {ScanPath::kFastest}))));
    fuzz::check(outcome(std::move(log)) == expected || pairs_across,
                "a cut does not change the result");
  }
  return 0;
}
