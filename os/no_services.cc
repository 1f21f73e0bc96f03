#include "nmt/services.h"

// What holds while there is no control endpoint and no report at exit.
namespace pageledger::nmt::services {

constexpr os::Error no_service{.code = os::Errc::unsupported, .what = "not in this build"};

os::Status add_exit_report(std::string_view /*file*/, Format /*format*/) noexcept {
  return no_service;
}
void cancel_exit_reports() noexcept {}
void write_exit_reports() noexcept {}
os::Status set_listening(bool on) noexcept { return on ? no_service : os::Status{}; }
void forget_listener_in_child() noexcept {}

}  // namespace pageledger::nmt::services
