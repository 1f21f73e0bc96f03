#pragma once

namespace guest {

void errno_is_left_once_it_is_gone();

}  // namespace guest
