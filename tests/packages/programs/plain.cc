#include "use_library.h"

int main() { return use_library() ? 0 : 1; }
