"""Loads the shared library into a process that is long under way, and uses it through ctypes.

Usage: ctypes_test.py LIBRARY
"""

import ctypes
import os
import re
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p

READ_WRITE = 2
NOT_RESERVED = 2
SUMMARY, FOLDED = 0, 5


class Status(ctypes.Structure):
    _fields_ = [("code", c_uint16), ("partial", c_uint16), ("native", c_int32), ("what", c_char_p)]


class Tag(ctypes.Structure):
    _fields_ = [("index", c_uint32)]


class Text(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]


class Usage(ctypes.Structure):
    """Only the first fields, as a binding that needs no more may declare it."""

    _fields_ = [("struct_size", c_size_t)] + [
        (name, c_uint64) for name in "reserved committed peak_committed mapped heap_bytes".split()
    ]


def address_of_host(name: str) -> int | None:
    return ctypes.cast(getattr(ctypes.CDLL(None), name), c_void_p).value


# This thread is older than the library, and outlives its unloading.
early_thread = ThreadPoolExecutor(max_workers=1)
early_thread.submit(lambda: None).result()
hosts_malloc = address_of_host("malloc")
os.environ["PAGELEDGER"] = "level=detail"
library = ctypes.CDLL(sys.argv.pop(1), ctypes.RTLD_GLOBAL)
for function in "reserve commit release tag_usage take_snapshot report".split():
    getattr(library, f"pageledger_{function}").restype = Status
library.pageledger_tag_named.restype = Tag
library.pageledger_malloc.restype = c_void_p


def usage_of(tag: Tag) -> Usage:
    usage = Usage(ctypes.sizeof(Usage))
    library.pageledger_tag_usage(tag, byref(usage))
    return usage


def report(report_format: int) -> str:
    snapshot, text = c_void_p(), Text()
    library.pageledger_take_snapshot(byref(snapshot))
    library.pageledger_report(snapshot, report_format, None, byref(text))
    result = ctypes.string_at(text.data, text.size).decode()
    library.pageledger_text_destroy(text)
    library.pageledger_snapshot_destroy(snapshot)
    return result


class LateLoading(unittest.TestCase):
    def test_pages_are_usable_and_reported(self) -> None:
        tag = library.pageledger_tag_named(b"Pages")
        start, size = c_void_p(), c_size_t(1 << 20)
        self.assertEqual(library.pageledger_reserve(size, tag, None, byref(start)).code, 0)
        self.assertEqual(library.pageledger_commit(start, c_size_t(1 << 16), READ_WRITE).code, 0)
        ctypes.memset(start, 1, 1 << 16)
        self.assertIn("Pages (reserved=1024KB, committed=64KB)", report(SUMMARY))
        self.assertEqual(library.pageledger_release(start, size).code, 0)
        again = library.pageledger_release(start, size)
        self.assertEqual(again.code, NOT_RESERVED)
        self.assertIn(b"released", again.what)

    def test_threads_from_before_and_after_share_the_heap(self) -> None:
        tag = library.pageledger_tag_named(b"Threads")
        blocks: list[int] = []

        def allocate() -> None:
            blocks.extend([library.pageledger_malloc(c_size_t(100), tag) for _ in range(50)])

        early_thread.submit(allocate).result()
        late_thread = threading.Thread(target=allocate)
        late_thread.start()
        late_thread.join()
        self.assertEqual(usage_of(tag).heap_bytes, 10000)
        stacks = re.findall(r"(?m)^Threads;.*;ffi_call;.* (\d+)$", report(FOLDED))
        self.assertEqual(sum(map(int, stacks)), 10000)
        for block in blocks:
            library.pageledger_free(c_void_p(block))
        self.assertEqual(usage_of(tag).heap_bytes, 0)

    def test_the_host_keeps_its_malloc(self) -> None:
        self.assertEqual(address_of_host("malloc"), hosts_malloc)
        self.assertFalse(hasattr(ctypes.CDLL(None), "mi_malloc"))
        self.assertFalse(hasattr(ctypes.CDLL(None), "unw_backtrace"))


if __name__ == "__main__":
    passed = unittest.main(exit=False).result.wasSuccessful()
    # The early thread's exit runs the library's hook, which must still be there.
    passed &= ctypes.CDLL(None).dlclose(c_void_p(library._handle)) == 0
    early_thread.shutdown()
    sys.exit(0 if passed else 1)
