// The tagged heap, in each of its forms.
#pragma once

#include "pageledger/os/allocator.h"
#include "pageledger/os/arena.h"
#include "pageledger/os/malloc.h"
#include "pageledger/os/sized_heap.h"
#include "pageledger/os/tagged.h"
