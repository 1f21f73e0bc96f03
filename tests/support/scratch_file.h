// Files that last as long as a test.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pageledger::test {

// A page of each character.
std::string pages_of(std::string_view marks);

// Each lies in a new folder of its own.
class ScratchFile {
 public:
  explicit ScratchFile(std::string_view contents, const std::filesystem::path& name = "data");
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::string contents() const;

 private:
  std::filesystem::path path_;
};

}  // namespace pageledger::test
