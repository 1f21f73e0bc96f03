pageledger_add_folders(.)
