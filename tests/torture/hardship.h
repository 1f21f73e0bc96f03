// What a round has to put up with, for as long as this lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/model/world.h"
#include "tests/support/mapping_hog.h"

namespace pageledger::torture {

// Committed, heap and arena bytes: what a limit bounds.
std::uint64_t held_by(const nmt::Usage& usage);

class Hardship {
 public:
  enum class Kind : std::uint8_t { none, total_limit, kernel_memory, mappings };
  static constexpr std::size_t kind_count = 4;

  // It is `none` if the system cannot do what is wanted.
  Hardship(Kind wanted, test::Random& random);
  ~Hardship();
  Hardship(const Hardship&) = delete;
  Hardship& operator=(const Hardship&) = delete;

  Kind kind() const { return kind_; }
  model::Circumstances circumstances() const;

 private:
  Kind kind_ = Kind::none;
  std::optional<test::MappingHog> hog_;
};

}  // namespace pageledger::torture
