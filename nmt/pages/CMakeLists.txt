pageledger_add_folders(.)
pageledger_always_optimize(guards.cc region_map.cc)
