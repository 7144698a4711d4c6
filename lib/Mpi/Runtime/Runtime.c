// The helpers that the derivative of an MPI program calls. They are compiled to
// bitcode once per MPI library, and Link.cpp copies in those that a module
// needs. Each part uses those before it.

#define _GNU_SOURCE

#include "Layouts.c"

#include "Channels.c"

#include "Collectives.c"
#include "Constructors.c"
#include "Moves.c"
#include "PointToPoint.c"
