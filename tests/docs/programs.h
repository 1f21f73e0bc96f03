// The whole programs in the docs, which extract.py lists.
#pragma once

#include <map>
#include <string>

// By "file:line".
extern const std::map<std::string, int (*)()> programs;
