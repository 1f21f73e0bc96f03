// The real kernel.
#pragma once

#include "tests/model/machine.h"
#include "tests/support/scratch_file.h"
#include "tests/support/system.h"

namespace pageledger::model {

class RealMachine final : public Machine {
 public:
  RealMachine();
  ~RealMachine() override;
  RealMachine(const RealMachine&) = delete;
  RealMachine& operator=(const RealMachine&) = delete;

  Range playground() const override { return playground_; }
  Range foreign() const override;
  const std::filesystem::path& file() const override { return file_.path(); }
  os::NativeHandle file_handle(bool for_writing) const override {
    return (for_writing ? for_writing_ : for_reading_).handle();
  }

  bool holds(std::uintptr_t address) const override;
  std::optional<char> read(std::uintptr_t address) const override;
  bool write(std::uintptr_t address, char mark) override;
  void check_nothing_is_left() override;

 private:
  test::ScratchFile file_;
  test::OpenFile for_reading_;
  test::OpenFile for_writing_;
  Range foreign_;
  Range playground_;
};

}  // namespace pageledger::model
