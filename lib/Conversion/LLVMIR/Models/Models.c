// Our own bodies for library functions that move their caller's data. They are
// compiled to bitcode, which the library embeds.

#include "Containers.c"
#include "Memory.c"
#include "Sort.c"
