pageledger_add_folders(. ${PAGELEDGER_PLATFORM})
