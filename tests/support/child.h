// For tests that change the process for good.
#pragma once

#include <functional>

namespace pageledger::test {

// Runs `body` in a child process, and fails the test if it crashes or an assertion in it fails.
// Linux forks; Windows runs the test again up to this call.
void in_child(const std::function<void()>& body);

}  // namespace pageledger::test
