// The fake kernel, as the model sees it.
#pragma once

#include "tests/model/fake/kernel/kernel.h"
#include "tests/model/machine.h"

namespace pageledger::fake {

class FakeMachine final : public model::Machine {
 public:
  // Replaces the kernel.
  explicit FakeMachine(const Personality& personality);

  Range playground() const override { return kernel().playground(); }
  Range foreign() const override { return foreign_; }
  const std::filesystem::path& file() const override { return file_; }
  os::NativeHandle file_handle(bool for_writing) const override {
    return for_writing ? for_writing_ : for_reading_;
  }

  bool holds(std::uintptr_t address) const override { return kernel().pages.contains(address); }
  std::optional<char> read(std::uintptr_t address) const override;
  bool write(std::uintptr_t address, char mark) override;
  void check_nothing_is_left() override;

  bool can_be_sabotaged() const override { return true; }
  void begin_call(const model::Sabotage& sabotage) override;
  model::Effects end_call() override;
  void check_page(std::uintptr_t address, const model::Page& expected) const override;
  void check_memory(const model::Backing& backing) const override;

 private:
  std::filesystem::path file_ = "file";
  Range foreign_;
  os::NativeHandle for_reading_ = {};
  os::NativeHandle for_writing_ = {};
};

}  // namespace pageledger::fake
