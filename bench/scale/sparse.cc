#include "require.h"
#include "scale/benchmarks.h"

namespace bench {
namespace {

constexpr std::size_t sparse_pieces = 64, sparse_piece_size = 1 << 20;

nmt::Tag sparse_tag() { return nmt::tag("Sparse"); }

// The committed pieces are resident, and spread over all of it.
os::Reservation sparse_reservation(std::size_t gibibytes) {
  const std::size_t size = gibibytes << 30;
  os::Reservation pages = value_of(os::Reservation::create(size, sparse_tag()));
  for (std::size_t offset = 0; offset < size; offset += size / sparse_pieces) {
    require(os::commit(pages.data() + offset, sparse_piece_size));
    require(os::pretouch(pages.data() + offset, sparse_piece_size));
  }
  return pages;
}

}  // namespace

void sparse_inspect(benchmark::State& state) {
  const os::Reservation pages = sparse_reservation(size_of(state));
  while (state.KeepRunning()) {
    require(os::inspect().resident(sparse_tag()) > 0U, "inspect found nothing resident");
  }
}

void sparse_audit(benchmark::State& state) {
  const os::Reservation pages = sparse_reservation(size_of(state));
  while (state.KeepRunning()) require(value_of(os::audit()).empty(), "the audit is not clean");
}

}  // namespace bench
