// Shared memory and views.
#include <string.h>

#include "tests/capi/check.h"

static bool has_feature(uint32_t feature) {
  pageledger_capabilities system = {.struct_size = sizeof system};
  return pageledger_get_capabilities(&system).code == PAGELEDGER_OK && system.features & feature;
}

static bool shows(const pageledger_view* view, const char* text) {
  return pageledger_view_size(view) == strlen(text) &&
         memcmp(pageledger_view_data(view), text, strlen(text)) == 0;
}

static void a_file_is_copy_on_write_unless_shared(void) {
  const pageledger_tag tag = fresh_tag();
  static const char text[64 << 10] = "one two three";  // qemu cannot reset a partial page
  const char* path = scratch_file(text, sizeof text);
  pageledger_map_options part = {.struct_size = sizeof part, .offset = 4, .size = 3};
  pageledger_view* view = NULL;
  CHECK_OK(pageledger_map_path(path, tag, PAGELEDGER_ACCESS_READ_WRITE, &part, &view));
  CHECK(shows(view, "two"));
  CHECK_EQ(usage_of(tag).mapped, pageledger_page_size());
  memset(pageledger_view_data(view), '?', 3);
  CHECK_OK(pageledger_view_reset_contents(view));
  CHECK(shows(view, "two"));
  CHECK_OK(pageledger_unmap(view));

  part.sharing = PAGELEDGER_SHARING_SHARED;
  CHECK_OK(pageledger_map_path(path, tag, PAGELEDGER_ACCESS_READ_WRITE, &part, &view));
  memset(pageledger_view_data(view), '2', 3);
  CHECK_OK(pageledger_view_flush(view, 0, 3));
  CHECK_FAILS(pageledger_view_flush(view, 1, 3), PAGELEDGER_INVALID_ARGUMENT, "past the end");
  CHECK_OK(pageledger_unmap(view));

  CHECK_OK(pageledger_map_handle(scratch_handle(), tag, PAGELEDGER_ACCESS_READ, NULL, &view));
  CHECK_EQ(pageledger_view_size(view), sizeof text);
  CHECK(strcmp(pageledger_view_data(view), "one 222 three") == 0);
  CHECK_OK(pageledger_unmap(view));
  CHECK_EQ(usage_of(tag).reserved, 0);
}

static void bad_files_and_null_handles_are_refused(void) {
  const pageledger_tag tag = fresh_tag();
  const pageledger_access read = PAGELEDGER_ACCESS_READ;
  pageledger_view* view = NULL;
  const pageledger_status missing = pageledger_map_path("no such file", tag, read, NULL, &view);
  CHECK(missing.code == PAGELEDGER_IO && missing.native == 2);  // on both systems
  CHECK_FAILS(pageledger_map_path(NULL, tag, read, NULL, &view), PAGELEDGER_INVALID_ARGUMENT,
              "path");
#ifdef _WIN32
  CHECK_FAILS(pageledger_map_path("\xff", tag, read, NULL, &view), PAGELEDGER_INVALID_ARGUMENT,
              "UTF-8");
#else
  CHECK_FAILS(pageledger_map_path("\xff", tag, read, NULL, &view), PAGELEDGER_IO, "");
#endif
  const pageledger_map_options odd = {.struct_size = sizeof odd, .sharing = 3};
  CHECK_FAILS(pageledger_map_path("x", tag, read, &odd, &view), PAGELEDGER_INVALID_ARGUMENT,
              "sharing");
  CHECK_FAILS(pageledger_map_shared_memory(NULL, tag, read, NULL, &view),
              PAGELEDGER_INVALID_ARGUMENT, "null");
  CHECK_FAILS(pageledger_shared_memory_commit(NULL, 0, UNIT), PAGELEDGER_INVALID_ARGUMENT, "null");
  CHECK_FAILS(pageledger_replace_path(NULL, "x", tag, read, NULL), PAGELEDGER_INVALID_ARGUMENT,
              "null");
  CHECK(view == NULL && pageledger_view_data(view) == NULL);
  CHECK_OK(pageledger_unmap(view));
  pageledger_shared_memory_destroy(NULL);
}

static void shared_memory_outlives_its_handle(void) {
  const pageledger_tag tag = fresh_tag();
  pageledger_shared_memory* memory = NULL;
  pageledger_view* writable = NULL;
  pageledger_view* code = NULL;
  CHECK_OK(
      pageledger_shared_memory_create("code", UNIT, tag, PAGELEDGER_SHARED_EXECUTABLE, &memory));
  CHECK_EQ(pageledger_shared_memory_size(memory), UNIT);
  CHECK(pageledger_shared_memory_handle(memory) != pageledger_shared_memory_handle(NULL));
  CHECK_OK(
      pageledger_map_shared_memory(memory, tag, PAGELEDGER_ACCESS_READ_WRITE, NULL, &writable));
  CHECK_OK(pageledger_map_shared_memory(memory, tag, PAGELEDGER_ACCESS_READ_EXECUTE, NULL, &code));
  pageledger_shared_memory_destroy(memory);
  *(char*)pageledger_view_data(writable) = 'x';
  CHECK(*(char*)pageledger_view_data(code) == 'x' && !can_write(pageledger_view_data(code)));
  CHECK(usage_of(tag).committed == UNIT && usage_of(tag).mapped == 2 * UNIT);
  CHECK_OK(pageledger_unmap(writable));
  CHECK_OK(pageledger_unmap(code));
  CHECK_EQ(usage_of(tag).committed, 0);
}

static void shared_memory_is_committed_in_parts(void) {
  const pageledger_tag tag = fresh_tag();
  const bool can_uncommit = has_feature(PAGELEDGER_HAS_SHARED_UNCOMMIT);
  pageledger_shared_memory* memory = NULL;
  CHECK_FAILS(pageledger_shared_memory_create("x", UNIT, tag, 4, &memory), PAGELEDGER_UNSUPPORTED,
              "flags");
  CHECK_OK(pageledger_shared_memory_create("x", MIB, tag, PAGELEDGER_SHARED_UNCOMMITTED, &memory));
  CHECK_OK(pageledger_shared_memory_commit(memory, UNIT, 3 * UNIT));
  CHECK_FAILS(pageledger_shared_memory_uncommit(memory, 2 * UNIT, UNIT),
              can_uncommit ? PAGELEDGER_OK : PAGELEDGER_UNSUPPORTED, "");
  CHECK_EQ(usage_of(tag).committed, can_uncommit ? 2 * UNIT : 3 * UNIT);
  pageledger_shared_memory_destroy(memory);
}

static void are_placed_and_replaced_where_the_system_can(void) {
  static char contents[2 * UNIT] = {[0] = 'a', [UNIT] = 'b'};
  const pageledger_tag tag = fresh_tag();
  const pageledger_access read = PAGELEDGER_ACCESS_READ;
  const pageledger_reserve_options mappable = {.struct_size = sizeof mappable,
                                               .flags = PAGELEDGER_RESERVE_MAPPABLE};
  void* start = NULL;
  const pageledger_status status = pageledger_reserve(2 * UNIT, tag, &mappable, &start);
  CHECK_FAILS(status, has_feature(PAGELEDGER_HAS_MAPPABLE) ? PAGELEDGER_OK : PAGELEDGER_UNSUPPORTED,
              "");
  if (status.code != PAGELEDGER_OK) return;

  const char* slot = (char*)start + UNIT;
  const pageledger_map_options placed = {
      .struct_size = sizeof placed, .low = slot, .placement = PAGELEDGER_PLACE_EXACTLY};
  const pageledger_map_options second = {.struct_size = sizeof second, .offset = UNIT};
  pageledger_shared_memory* memory = NULL;
  pageledger_view* view = NULL;
  CHECK_OK(pageledger_shared_memory_create("zeros", UNIT, tag, 0, &memory));
  CHECK_OK(pageledger_map_shared_memory(memory, tag, read, &placed, &view));
  CHECK_OK(pageledger_replace_path(view, scratch_file(contents, sizeof contents), tag, read, NULL));
  CHECK(*slot == 'a');
  CHECK_OK(pageledger_replace_handle(view, scratch_handle(), tag, read, &second));
  CHECK(*slot == 'b');
  CHECK_OK(pageledger_replace_shared_memory(view, memory, tag, read, NULL));
  CHECK(*slot == 0);
  pageledger_shared_memory_destroy(memory);
  CHECK_OK(pageledger_unmap(view));
  CHECK_OK(pageledger_release(start, 2 * UNIT));
}

const CTest view_tests[] = {
    {"AFileIsCopyOnWriteUnlessShared", a_file_is_copy_on_write_unless_shared},
    {"BadFilesAndNullHandlesAreRefused", bad_files_and_null_handles_are_refused},
    {"SharedMemoryOutlivesItsHandle", shared_memory_outlives_its_handle},
    {"SharedMemoryIsCommittedInParts", shared_memory_is_committed_in_parts},
    {"ArePlacedAndReplacedWhereTheSystemCan", are_placed_and_replaced_where_the_system_can},
    {NULL, NULL},
};
