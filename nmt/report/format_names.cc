#include <algorithm>
#include <array>

#include "pageledger/nmt/report.h"

namespace pageledger::nmt {
namespace {

struct FormatNames {
  Format format;
  const char* name;
  std::string_view other_extension;
};

constexpr std::array<FormatNames, 8> format_names{{
    {Format::summary, "summary", ""},
    {Format::detail, "detail", ".txt"},
    {Format::json, "json", ""},
    {Format::openmetrics, "openmetrics", ".prom"},
    {Format::pprof, "pprof", ".pb.gz"},
    {Format::folded, "folded", ".collapsed"},
    {Format::html, "html", ".htm"},
    {Format::map, "map", ""},
}};

// Not std::tolower, whose answer depends on the host's locale.
bool ends_with_in_any_case(std::string_view text, std::string_view lower_case) noexcept {
  return !lower_case.empty() && text.size() >= lower_case.size() &&
         std::equal(lower_case.rbegin(), lower_case.rend(), text.rbegin(), [](char want, char got) {
           return want == (got >= 'A' && got <= 'Z' ? got - 'A' + 'a' : got);
         });
}

}  // namespace

const char* name(Format format) noexcept {
  for (const FormatNames& names : format_names) {
    if (names.format == format) return names.name;
  }
  return "unknown";
}

std::optional<Format> format_named(std::string_view name) noexcept {
  for (const FormatNames& names : format_names) {
    const std::string_view own = names.name;
    if (name.size() == own.size() && ends_with_in_any_case(name, own)) return names.format;
  }
  return std::nullopt;
}

std::optional<Format> format_of_file(std::string_view file_name) noexcept {
  for (const FormatNames& names : format_names) {
    if (ends_with_in_any_case(file_name, names.other_extension)) return names.format;
  }
  const std::size_t dot = file_name.rfind('.');
  return dot == std::string_view::npos ? std::nullopt : format_named(file_name.substr(dot + 1));
}

}  // namespace pageledger::nmt
