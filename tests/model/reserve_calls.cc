// The calls that make reservations.
#include <absl/strings/str_cat.h>

#include <memory>

#include "pageledger/nmt/regions.h"
#include "pageledger/os/advice.h"
#include "pageledger/os/stack.h"
#include "tests/model/require.h"
#include "tests/model/wish.h"
#include "tests/support/sizes.h"

namespace pageledger::model {
namespace {

struct Grant {
  std::byte* address = nullptr;
  Page page = {};  // what each of its pages is
  std::size_t guard_size = 0;
};

Page new_page(Owner owner, nmt::Tag tag, Access access, os::Numa numa) {
  return {.facts = {.owner = owner,
                    .state = access == Access::none ? State::reserved : State::committed,
                    .tag = tag,
                    .access = access,
                    .advice = {.numa = numa}}};
}

// A reserve is partial if it could not give back what it had taken. Only the tracker knows where
// that is.
void release_strays(const World& world, nmt::Tag tag) {
  bool found = false;
  nmt::for_each_region([&](const nmt::Region& region) {
    const Facts& known = world.model.at(region.base).facts;
    if (region.tag != tag || known.from_os()) return;
    const os::Status released = os::release(base::pointer_to(region.base), region.size);
    found |= released.has_value();
    require_at(region.base, released || known.owner == Owner::record,
               "what a partial reserve left cannot be released");
  });
  require(found, "a partial reserve left nothing");
}

// `make` fills in the address, and whatever else only the result tells.
Call reserve_call(World& world, Call call, const Wish& wish, const Page& page,
                  const std::function<os::Status(Grant&)>& make) {
  call.text += absl::StrCat("(", wish.text(), ", ", text_of(page.facts), ")");
  if (page.facts.state == State::committed) {
    call.growth[world.model.account_of(page.facts.tag)] = static_cast<std::int64_t>(wish.size);
  }
  const auto grant = std::make_shared<Grant>(Grant{.page = page});
  call.make = [grant, make] { return make(*grant); };
  call.after_success = [&world, grant, wish] {
    const Range range = wish.check_granted(world, grant->address);
    Page next = grant->page;
    next.reservation = ++world.model.last_reservation;
    next.large_allocation = range;
    for (const std::uintptr_t address : pages_in(range)) {
      next.facts.guard = address < range.begin + grant->guard_size;
      world.model.put(address, next);
    }
    return range;
  };
  call.after_partial = [&world, tag = page.facts.tag] { release_strays(world, tag); };
  return call;
}

os::ReserveOptions pick_options(World& world, Wish& wish, Call& call) {
  test::Random& random = world.random;
  const os::Capabilities system = os::capabilities();
  if (random.one_in(4)) {
    wish.alignment = test::granules(random.pick<std::size_t>({1, 2, 4, 8}));
    if (random.one_in(2)) wish.offset = test::pages(random.below(wish.size / os::page_size()));
  }
  os::ReserveOptions options{.alignment = wish.alignment, .alignment_offset = wish.offset};
  if (random.one_in(3)) options.access = world.pick_access();
  options.mappable = random.one_in(system.mappable ? 2 : 20);
  options.uncharged = random.one_in(system.uncharged ? 4 : 20);
  if (random.one_in(5)) options.numa = world.pick_numa();

  wish.takes_retained_pages = !options.mappable;
  wish.place(world, call);
  options.placement = wish.placement;
  if (random.one_in(40)) options.alignment = test::granules(3);
  call.refuse_if(options.alignment != wish.alignment, Errc::invalid_argument);
  call.refuse_if((options.mappable && !system.mappable) || (options.uncharged && !system.uncharged),
                 Errc::unsupported);
  return options;
}

}  // namespace

std::optional<Call> choose_reserve(World& world) {
  test::Random& random = world.random;
  Wish wish{.size = random.one_in(3) ? test::granules(random.between(1, 3))
                                     : test::pages(random.between(1, random.one_in(2) ? 4 : 40))};
  Call call{.text = "reserve"};
  // The library has a short way for plain pages.
  const os::ReserveOptions options =
      random.one_in(4) ? os::ReserveOptions{} : pick_options(world, wish, call);
  const nmt::Tag tag = world.pick_tag();
  Page page = new_page(Owner::reservation, tag, options.access, options.numa);
  page.facts.mappable = options.mappable;
  page.facts.uncharged = options.uncharged;
  return reserve_call(world, call, wish, page, [=](Grant& grant) -> os::Status {
    const os::Result<std::byte*> address = os::reserve(wish.size, tag, options);
    if (!address) return address.error();
    grant.address = *address;
    return {};
  });
}

std::optional<Call> choose_reserve_large(World& world) {
  const std::size_t large = os::capabilities().large_page_sizes[0];
  // Real ones have hundreds of pages, which slow every check until they have gone.
  const std::size_t page_count = large / os::page_size();
  if (large == 0 || page_count > 512 || (page_count > 32 && !world.random.one_in(8))) {
    return std::nullopt;
  }
  Wish wish{.size = large * world.random.between(1, page_count > 32 ? 1 : 3), .alignment = large};
  Call call{.text = "reserve_large"};
  wish.place(world, call);
  const os::LargePageOptions options{
      .fallback = !world.random.one_in(4), .placement = wish.placement, .numa = world.pick_numa()};
  if (!options.fallback) {
    for (const Errc code : {Errc::out_of_memory, Errc::denied, Errc::unsupported}) {
      call.excuses.add(code);
    }
  }
  const nmt::Tag tag = world.pick_tag();
  const Page page = new_page(Owner::reservation, tag, options.access, options.numa);
  return reserve_call(world, call, wish, page, [=](Grant& grant) -> os::Status {
    using Kind = os::LargePages::Kind;
    const os::Result<os::LargePages> granted = os::reserve_large(wish.size, tag, options);
    if (!granted) return granted.error();
    require(options.fallback || granted->kind == Kind::explicit_pages, "it fell back unasked");
    grant.address = granted->address;
    if (granted->kind == Kind::explicit_pages) grant.page.large_page_size = granted->page_size;
    if (granted->kind == Kind::transparent) {
      grant.page.facts.advice.huge_pages = nmt::HugePages::wanted;
    }
    return {};
  });
}

std::optional<Call> choose_allocate_stack(World& world) {
  const std::size_t page_size = os::page_size();
  const std::size_t size = world.random.between(1, test::pages(8));
  const os::StackOptions options{.guard_size =
                                     world.random.pick<std::size_t>({0, 1, page_size + 1})};
  const std::size_t guard_size = base::align_up(options.guard_size, page_size);
  const Wish wish{.size = guard_size + base::align_up(size, page_size)};
  const nmt::Tag tag = world.pick_tag();
  const Page page = new_page(Owner::stack, tag, Access::read_write, {});
  return reserve_call(
      world, {.text = "allocate_stack"}, wish, page, [=](Grant& grant) -> os::Status {
        os::Result<os::Stack> stack = os::allocate_stack(size, tag, options);
        if (!stack) return stack.error();
        require(stack->bounds().size() == wish.size - guard_size, "the stack has another size");
        grant.guard_size = guard_size;
        grant.address = stack->pages().detach().data();
        return {};
      });
}

}  // namespace pageledger::model
