// Runs the program of the docs that is named, or lists them all.
#include <cstdio>

#include "programs.h"

int main(int count, char** words) {
  if (count > 1) return programs.at(words[1])();
  for (const auto& [name, program] : programs) std::puts(name.c_str());
}
