pageledger_add_folders(. report)
