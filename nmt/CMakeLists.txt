pageledger_add_folders(. report)
pageledger_add_subfolders()
