#include "nmt/report/page_data.h"
#include "nmt/report/report_page.h"
#include "nmt/report/writers.h"

namespace pageledger::nmt {

std::string html_report(std::span<const SnapshotData* const> series) {
  constexpr std::string_view slot = "@PAGE_DATA@";
  const std::string_view page(std::data(report_page), std::size(report_page));
  const std::size_t slot_start = page.find(slot);
  const std::string data = page_data(series);
  std::string html;
  html.reserve(page.size() + data.size());
  html += page.substr(0, slot_start);
  // JSON has a "<" only inside a string. Without any, no name can end the script element.
  std::string_view rest = data;
  for (std::size_t at = 0; (at = rest.find('<')) != std::string_view::npos;) {
    html.append(rest.substr(0, at)).append("\\u003c");
    rest.remove_prefix(at + 1);
  }
  html.append(rest).append(page.substr(slot_start + slot.size()));
  return html;
}

}  // namespace pageledger::nmt
