#include "tools/nmt/command_line.h"

int main(int argc, char** argv) {
  return pageledger::tool::run_command({argc > 0 ? argv + 1 : argv, argv + argc});
}
