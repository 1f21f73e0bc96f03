// Marks what the shared library exports. Valid as C and as C++.
#pragma once

#if !defined(_WIN32)
#define PAGELEDGER_API __attribute__((visibility("default")))
#elif !defined(PAGELEDGER_SHARED)
#define PAGELEDGER_API
#elif defined(PAGELEDGER_BUILDING)
#define PAGELEDGER_API __declspec(dllexport)
#else
#define PAGELEDGER_API __declspec(dllimport)
#endif
