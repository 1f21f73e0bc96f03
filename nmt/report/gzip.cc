#include "nmt/report/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

namespace pageledger::nmt {

std::string gzip(std::string_view bytes) {
  constexpr int with_gzip_header = 16;
  constexpr int memory_level = 8;
  constexpr uInt step = 1U << 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + with_gzip_header, memory_level,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();  // as the report's own strings would
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> end_stream(&stream, &deflateEnd);
  std::string packed;
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  for (int status = Z_OK; status == Z_OK;) {
    stream.avail_in = static_cast<uInt>(std::min<std::size_t>(bytes.size(), step));
    const uInt offered = stream.avail_in;
    packed.resize(packed.size() + step);
    stream.next_out = reinterpret_cast<Bytef*>(&packed[packed.size() - step]);
    stream.avail_out = step;
    status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    packed.resize(packed.size() - stream.avail_out);
  }
  return packed;
}

}  // namespace pageledger::nmt
