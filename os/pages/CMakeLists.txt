pageledger_add_folders(.)
pageledger_always_optimize(allocations.cc)
