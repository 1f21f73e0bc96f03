pageledger_add_folders(. ${PAGELEDGER_PLATFORM})
pageledger_add_subfolders()
