#include "capi/handles.h"
#include "capi/wrapper.h"
#include "pageledger/nmt/sampler.h"

// On cache lines of its own, as each belongs to one thread.
struct alignas(64) pageledger_sampler {
  pageledger_sampler(nmt::Tag tag, const pageledger_sampler_options& given) noexcept
      : options(given),
        sampler(tag, {.seed = given.seed != 0 ? std::optional(given.seed) : std::nullopt,
                      .callback = given.callback != nullptr ? call_back : nullptr,
                      .context = &options}) {}

  static void call_back(const nmt::Sample& sample, void* context) {
    const auto& given = *static_cast<const pageledger_sampler_options*>(context);
    given.callback(sample.object, sample.size, sample.weight, given.context);
  }

  pageledger_sampler_options options;
  nmt::Sampler sampler;
};

void pageledger_set_sample_interval(uint64_t mean_bytes) { nmt::set_sample_interval(mean_bytes); }

uint64_t pageledger_sample_interval() { return nmt::sample_interval(); }

void pageledger_seed_sampling(uint64_t seed) { nmt::seed_sampling(seed); }

pageledger_status pageledger_sampler_create(pageledger_tag tag,
                                            const pageledger_sampler_options* options,
                                            pageledger_sampler** sampler) {
  pageledger_sampler_options given;
  if (const auto read = capi::read_struct(options, given); read.code) return read;
  return capi::make_handle(sampler, capi::from_c(tag), given);
}

void pageledger_sampler_destroy(pageledger_sampler* sampler) { capi::destroy_handle(sampler); }

void pageledger_sampler_set_interval(pageledger_sampler* sampler, uint64_t mean_bytes) {
  sampler->sampler.set_interval(mean_bytes);
}

void pageledger_sampler_follow_interval(pageledger_sampler* sampler) {
  sampler->sampler.set_interval(std::nullopt);
}

uint64_t pageledger_sampler_bytes_until_sample(pageledger_sampler* sampler) {
  return sampler->sampler.bytes_until_sample();
}

void pageledger_sampler_count_buffer(pageledger_sampler* sampler, size_t used_bytes) {
  sampler->sampler.count_buffer(used_bytes);
}

PAGELEDGER_WRAPPER bool pageledger_sampler_count_allocation(pageledger_sampler* sampler,
                                                            const void* object, size_t size) {
  return sampler->sampler.count_allocation(object, size);
}

bool pageledger_move_sample(const void* from, const void* to) { return nmt::move_sample(from, to); }

bool pageledger_forget_sample(const void* object) { return nmt::forget_sample(object); }
