// A database that outgrows its limit, and is none the worse for it.
#include <nmt/nmt.h>
#include <pageledger/adapters/sqlite.h>

#include <cstdio>

namespace {

void run(sqlite3* database, const char* sql) {
  const auto print_row = [](void* /*context*/, int /*count*/, char** values, char** /*names*/) {
    std::printf("  %s\n", values[0]);
    return 0;
  };
  std::printf("%s\n", sql);
  if (sqlite3_exec(database, sql, print_row, nullptr, nullptr) != SQLITE_OK) {
    std::printf("  error: %s\n", sqlite3_errmsg(database));
  }
}

}  // namespace

int main() {
  const nmt::Tag tag = nmt::tag("SQLite");
  nmt::set_limit(tag, 8 << 20);
  if (pageledger::adapters::configure_sqlite(tag) != SQLITE_OK) return 1;

  sqlite3* database = nullptr;
  if (sqlite3_open(":memory:", &database) != SQLITE_OK) return 1;
  run(database, "CREATE TABLE files(contents)");
  run(database, "INSERT INTO files VALUES (zeroblob(2e6))");
  run(database, "INSERT INTO files VALUES (zeroblob(20e6))");
  run(database, "PRAGMA integrity_check");
  std::printf("SQLite counts %lld bytes, and the tag %llu\n", sqlite3_memory_used(),
              static_cast<unsigned long long>(nmt::usage(tag).heap_bytes));
  sqlite3_close(database);
}
