// A host that uses an Abseil of its own.
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <string>

#include "use_library.h"

int main() {
  absl::flat_hash_map<std::string, int> numbers;
  for (int number = 0; number < 100; ++number) numbers[absl::StrCat("n", number)] = number;
  return use_library() && numbers.at("n42") == 42 ? 0 : 1;
}
