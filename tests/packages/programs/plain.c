// Reserves, commits, allocates and prints a report. It fails unless each figure was right.
#include <pageledger.h>
#include <stdio.h>
#include <string.h>

enum { reserved = 1 << 20, committed = 1 << 16, allocated = 5000 };

static bool print_report(void) {
  pageledger_snapshot* snapshot = NULL;
  pageledger_text text = {NULL, 0};
  const bool printed = !pageledger_take_snapshot(&snapshot).code &&
                       !pageledger_report(snapshot, PAGELEDGER_FORMAT_DETAIL, NULL, &text).code &&
                       fputs(text.data, stdout) >= 0;
  pageledger_text_destroy(text);
  pageledger_snapshot_destroy(snapshot);
  return printed;
}

int main(void) {
  const pageledger_tag tag = pageledger_tag_named("Consumer");
  void* pages = NULL;
  if (pageledger_configure("level=detail,depth=1").code ||
      pageledger_reserve(reserved, tag, NULL, &pages).code ||
      pageledger_commit(pages, committed, PAGELEDGER_ACCESS_READ_WRITE).code) {
    return 1;
  }
  memset(pages, 1, committed);
  void* block = pageledger_malloc(allocated, tag);

  pageledger_usage usage = {.struct_size = sizeof usage};
  const bool right = printf("version %s\n", pageledger_version()) > 0 && print_report() &&
                     !pageledger_tag_usage(tag, &usage).code && usage.reserved == reserved &&
                     usage.committed == committed && usage.heap_bytes == allocated;
  pageledger_free(block);
  return right && !pageledger_release(pages, reserved).code ? 0 : 1;
}
