// A whole run of SQLite: a new database in memory, statements of the usual kinds, and closing.
#include <pageledger/adapters/sqlite.h>

#include <string>

#include "peers/job.h"
#include "peers/turns.h"
#include "require.h"

namespace bench {
namespace {

// Returns how many rows the statements gave.
std::size_t execute(sqlite3* database, const std::string& statements) {
  std::size_t rows = 0;
  const auto count_row = [](void* count, int, char**, char**) {
    ++*static_cast<std::size_t*>(count);
    return 0;
  };
  if (sqlite3_exec(database, statements.c_str(), count_row, &rows, nullptr) != SQLITE_OK) {
    fail(sqlite3_errmsg(database));
  }
  return rows;
}

void run_sqlite(std::size_t users) {
  sqlite3* database = nullptr;
  require(sqlite3_open(":memory:", &database) == SQLITE_OK, "SQLite did not start");
  execute(database, R"(
      CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT UNIQUE);
      CREATE TABLE orders(user INTEGER, amount INTEGER, note TEXT);
      BEGIN)");
  for (std::size_t user = 0; user < users; ++user) {
    execute(database, "INSERT INTO users(name) VALUES('user " + std::to_string(user) + "')");
  }
  execute(database, R"(
      INSERT INTO orders SELECT id, id * column1 % 97, printf('%.*c', id * column1 % 200, 'x')
        FROM users, (VALUES (1), (2), (3), (5), (7));
      CREATE INDEX by_user ON orders(user);
      COMMIT)");
  for (std::size_t user = 1; user <= users; user += 4) {
    const std::string query = "SELECT name, note FROM users JOIN orders ON user = id WHERE id = ";
    require(execute(database, query + std::to_string(user)) == 5, "SQLite lost an order");
  }
  const std::size_t groups = execute(database, R"(
      UPDATE orders SET note = upper(note) || amount WHERE amount % 2 = 0;
      SELECT name, sum(amount), group_concat(note) FROM users JOIN orders ON user = id
        GROUP BY name ORDER BY 2;
      DELETE FROM orders WHERE amount < 50)");
  require(groups == users, "SQLite lost a user");
  require(sqlite3_close(database) == SQLITE_OK, "SQLite did not close");
}

}  // namespace

void run_sqlite_job(const Job& job) {
  if (job.contender == "pageledger") {
    require(pageledger::adapters::configure_sqlite(nmt::tag("SQLite")) == SQLITE_OK,
            "SQLite refused the allocator");
  }
  take_turns(job.operations, [&] {
    for (std::size_t i = 0; i < job.operations; ++i) run_sqlite(job.size);
  });
  sqlite3_shutdown();
}

}  // namespace bench
