// What the checking mode needs at run time. It is compiled to bitcode, which
// the library embeds and copies into a checked module.

#include "Runs.c"

#include "Compare.c"
#include "Survey.c"
