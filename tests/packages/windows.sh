# shellcheck shell=bash disable=SC2154 # tests/packages/run sets the variables
# The .zip of build/windows, under Wine.

zip_unpacks() {
  build windows pageledger nmt
  cpack --config build/windows/CPackConfig.cmake -B "$work/zip"
  unzip -q "$work"/zip/*.zip -d "$work/zip"
  mv "$work"/zip/pageledger-*/ "$work/prefix"
  scripts/wine "$work/prefix/bin/nmt.exe" --version
}

dll_serves() {
  build_project "$1" "$1-dll" --toolchain "$PWD/cmake/toolchains/mingw.cmake" \
    -Dpageledger_DIR="$work/prefix/lib/cmake/pageledger" \
    -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$work/prefix/bin"
  x86_64-w64-mingw32-objdump -p "$work/prefix/bin/plain.exe" | grep 'DLL Name: libpageledger.dll'
  expect_report scripts/wine "$work/prefix/bin/plain.exe"
}

dll_exports_only_the_library_s_names() {
  x86_64-w64-mingw32-objdump -p "$work/prefix/bin/libpageledger.dll" |
    sed -n '/Ordinal\/Name Pointer/,/^$/s/^\s*\[ *[0-9]*\] //p' >"$work/exports"
  [[ -s $work/exports ]]
  if grep -vE '^(_Z[A-Z]+10pageledger(2os|3nmt)|pageledger_)' "$work/exports"; then false; fi
}

check zip_unpacks
check dll_serves installed
check dll_serves installed_c
check dll_exports_only_the_library_s_names
