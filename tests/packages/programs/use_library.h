#pragma once

// Reserves, commits, allocates and prints a report. Says whether each figure was right.
bool use_library();
