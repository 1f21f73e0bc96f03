// Callers that were built against an older or a newer header.
#include <string.h>

#include "tests/capi/check.h"

static void older_options_get_the_defaults(void) {
  const pageledger_tag tag = fresh_tag();
  // What follows the older struct would be refused if it were read.
  pageledger_reserve_options options;
  memset(&options, 0x55, sizeof options);
  options.struct_size = offsetof(pageledger_reserve_options, alignment);
  options.access = PAGELEDGER_ACCESS_READ_WRITE;
  options.flags = 0;
  void* start = NULL;
  CHECK_OK(pageledger_reserve(UNIT, tag, &options, &start));
  CHECK_EQ(usage_of(tag).committed, UNIT);
  CHECK_OK(pageledger_release(start, UNIT));
}

static void newer_options_pass_unless_they_ask_for_more(void) {
  const pageledger_tag tag = fresh_tag();
  struct {
    pageledger_reserve_options known;
    uint64_t later[2];
  } options = {.known = {.struct_size = sizeof options, .access = PAGELEDGER_ACCESS_READ}};
  void* start = NULL;
  CHECK_OK(pageledger_reserve(UNIT, tag, &options.known, &start));
  CHECK_OK(pageledger_release(start, UNIT));

  options.later[1] = UINT64_C(1) << 63;
  CHECK_FAILS(pageledger_reserve(UNIT, tag, &options.known, &start), PAGELEDGER_UNSUPPORTED,
              "field");
  options.later[1] = 0;
  options.known.flags = 1U << 31;
  CHECK_FAILS(pageledger_reserve(UNIT, tag, &options.known, &start), PAGELEDGER_UNSUPPORTED,
              "flags");
  CHECK(usage_of(tag).reserved == 0 && usage_of(tag).peak_committed == UNIT);
}

static void results_fit_older_and_newer_structs(void) {
  static char table[100];
  const pageledger_tag tag = fresh_tag();
  pageledger_record_reserve(table, sizeof table, tag);
  pageledger_record_commit(table, 10);
  struct {
    pageledger_usage known;
    uint64_t later;
  } usage;
  memset(&usage, 0xff, sizeof usage);

  usage.known.struct_size = offsetof(pageledger_usage, committed);
  CHECK_OK(pageledger_tag_usage(tag, &usage.known));
  CHECK_EQ(usage.known.struct_size, offsetof(pageledger_usage, committed));
  CHECK(usage.known.reserved == 100 && usage.known.committed == UINT64_MAX);

  usage.known.struct_size = sizeof usage;
  CHECK_OK(pageledger_tag_usage(tag, &usage.known));
  CHECK(usage.known.struct_size == sizeof usage && usage.known.committed == 10 && usage.later == 0);
  pageledger_record_release(table, sizeof table);
}

static void a_size_that_was_never_set_is_refused(void) {
  const pageledger_tag tag = fresh_tag();
  const size_t sizes[] = {0, sizeof(size_t) + 1, MIB, SIZE_MAX};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index) {
    const pageledger_reserve_options options = {.struct_size = sizes[index]};
    pageledger_stack stack = {.struct_size = sizes[index]};
    void* start = NULL;
    CHECK_FAILS(pageledger_reserve(UNIT, tag, &options, &start), PAGELEDGER_INVALID_ARGUMENT,
                "struct_size");
    CHECK_FAILS(pageledger_allocate_stack(UNIT, 1, tag, &stack), PAGELEDGER_INVALID_ARGUMENT,
                "struct_size");
  }
  CHECK_FAILS(pageledger_tag_usage(tag, NULL), PAGELEDGER_INVALID_ARGUMENT, "null");
  CHECK(usage_of(tag).reserved == 0 && usage_of(tag).peak_committed == 0);
}

const CTest struct_tests[] = {
    {"OlderOptionsGetTheDefaults", older_options_get_the_defaults},
    {"NewerOptionsPassUnlessTheyAskForMore", newer_options_pass_unless_they_ask_for_more},
    {"ResultsFitOlderAndNewerStructs", results_fit_older_and_newer_structs},
    {"ASizeThatWasNeverSetIsRefused", a_size_that_was_never_set_is_refused},
    {NULL, NULL},
};
