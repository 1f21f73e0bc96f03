# shellcheck shell=bash disable=SC2154 # tests/packages/run sets the variables
# The .zip of build/windows, under Wine.

zip_unpacks() {
  build windows pageledger nmt
  cpack --config build/windows/CPackConfig.cmake -B "$work/zip"
  unzip -q "$work"/zip/*.zip -d "$work/zip"
  mv "$work"/zip/pageledger-*/ "$work/prefix"
  scripts/wine "$work/prefix/bin/nmt.exe" --version
}

# dll_serves PROJECT EXPECTATION
dll_serves() {
  build_project "$1" "$1-dll" --toolchain "$PWD/cmake/toolchains/mingw.cmake" \
    -Dpageledger_DIR="$work/prefix/lib/cmake/pageledger" \
    -DCMAKE_C_FLAGS="-gdwarf-4" -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$work/prefix/bin"
  x86_64-w64-mingw32-objdump -p "$work/prefix/bin/plain.exe" | grep 'DLL Name: libpageledger.dll'
  "$2" scripts/wine "$work/prefix/bin/plain.exe"
}

dll_exports_all_of_the_c_api_and_nothing_foreign() {
  x86_64-w64-mingw32-objdump -p "$work/prefix/bin/libpageledger.dll" |
    sed -n '/Ordinal\/Name Pointer/,/^$/s/^\s*\[ *[0-9]*\] //p' >"$work/exports"
  echo '#include <pageledger.h>' | cc -E -I"$work/prefix/include" - |
    grep -Po 'pageledger_\w+(?=\()' | sort | diff - <(grep ^pageledger_ "$work/exports" | sort)
  if grep -vE '^(_Z[A-Z]+10pageledger(2os|3nmt)|pageledger_)' "$work/exports"; then false; fi
}

check zip_unpacks
check dll_serves installed expect_report
check dll_serves installed_c expect_c_report
check dll_exports_all_of_the_c_api_and_nothing_foreign
