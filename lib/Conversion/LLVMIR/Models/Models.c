// Our own bodies for library functions that move their caller's data. They are
// compiled to bitcode, which the library embeds.

#include "Containers.c"
#include "Sort.c"
