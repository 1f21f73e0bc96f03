pageledger_add_tests(report_tests examples.cc)
target_compile_definitions(report_tests PRIVATE
                           VERSION_1_FILE="${pageledger_SOURCE_DIR}/tests/fuzz/snapshot_seeds/version_1.json")
