// The heap churn of workloads.h, on any heap of heaps.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "peers/turns.h"
#include "workloads.h"

namespace bench {

template <class Heap>
void churn(Heap heap, int threads, std::size_t operations) {
  workload::HeapChurn(
      threads, operations,
      [heap, tag = heap.tag(0)](std::size_t size) { return heap.allocate(size, tag); }, heap.free);
}

template <int Frames, class Heap>
[[gnu::noinline]] void* allocate_below(const Heap& heap, std::size_t size, typename Heap::Tag tag) {
  void* volatile block = nullptr;  // a tail call would leave no frame
  if constexpr (Frames == 1) {
    block = heap.allocate(size, tag);
  } else {
    block = allocate_below<Frames - 1>(heap, size, tag);
  }
  return block;
}

// A chain of frame pointers has only two frames in the workload's threads. This makes it four.
template <class Heap>
void deep_churn(Heap heap, int threads, std::size_t operations) {
  workload::HeapChurn(
      threads, operations,
      [heap, tag = heap.tag(0)](std::size_t size) { return allocate_below<2>(heap, size, tag); },
      heap.free);
}

// The workload frees by address alone, so a block keeps its own size and tag, as a runtime's object
// would. They lie just after the byte that the workload writes.
template <class T>
void write_field(void* block, std::size_t offset, T value) {
  std::memcpy(static_cast<std::byte*>(block) + offset, &value, sizeof value);
}

template <class T>
T read_field(const void* block, std::size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(block) + offset, sizeof value);
  return value;
}

inline constexpr std::size_t size_offset = 4, tag_offset = 8;

template <class Heap>
void* allocate_with_size(const Heap& heap, std::size_t size, typename Heap::Tag tag) {
  void* block = heap.allocate(size, tag);
  write_field(block, size_offset, static_cast<std::uint32_t>(size));
  return block;
}

template <class Heap>
void release_with_size(const Heap& heap, void* block, typename Heap::Tag tag) {
  heap.release(block, read_field<std::uint32_t>(block, size_offset), tag);
}

template <class Heap>
void sized_churn(Heap heap, int threads, std::size_t operations) {
  const auto tag = heap.tag(0);
  workload::HeapChurn(
      threads, operations,
      [heap, tag](std::size_t size) { return allocate_with_size(heap, size, tag); },
      [heap, tag](void* block) { release_with_size(heap, block, tag); });
}

// One thread, whose allocations take the tags in turn.
template <class Heap>
void tag_churn(Heap heap, std::size_t tag_count, std::size_t operations) {
  using Tag = typename Heap::Tag;
  std::vector<Tag> tags(tag_count);
  for (std::size_t number = 0; number < tag_count; ++number) tags[number] = heap.tag(number);
  workload::HeapChurn(
      1, operations,
      [heap, tags, next = std::size_t{0}](std::size_t size) mutable {
        if (++next == tags.size()) next = 0;
        void* block = allocate_with_size(heap, size, tags[next]);
        write_field(block, tag_offset, tags[next]);
        return block;
      },
      [heap](void* block) { release_with_size(heap, block, read_field<Tag>(block, tag_offset)); });
}

}  // namespace bench
