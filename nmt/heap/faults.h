// Fault injection; nmt/limits.h has the question that calls ask.
#pragma once

namespace pageledger::nmt {

bool any_faults_planned() noexcept;

}  // namespace pageledger::nmt
