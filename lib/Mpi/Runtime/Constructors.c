// Opens a channel beside each communicator as the program makes it, through
// MPI's profiling interface. That is the one moment at which all its ranks are
// known to be present.

#include "Records.h"

SHARED void ad_mpi_attach(Handle comm) {
  if (comm != COMM_NULL)
    openChannel(comm);
}

/// A profiler that is loaded after us still sees the call.
#define INTERPOSE(name, made, parameters, arguments)                           \
  int P##name parameters;                                                      \
  SHARED int name parameters {                                                 \
    __typeof__(P##name) *next = dlsym(RTLD_NEXT, #name);                       \
    int error = (next ? next : P##name)arguments;                              \
    if (!error)                                                                \
      ad_mpi_attach(made);                                                     \
    return error;                                                              \
  }

// The arguments are only passed on.
// clang-format off
INTERPOSE(MPI_Init, COMM_WORLD, (int *a, char ***b), (a, b))
INTERPOSE(MPI_Init_thread, COMM_WORLD, (int *a, char ***b, int c, int *d), (a, b, c, d))
INTERPOSE(MPI_Comm_dup, *made, (Handle a, Handle *made), (a, made))
INTERPOSE(MPI_Comm_dup_with_info, *made, (Handle a, Handle b, Handle *made), (a, b, made))
INTERPOSE(MPI_Comm_create, *made, (Handle a, Handle b, Handle *made), (a, b, made))
INTERPOSE(MPI_Comm_create_group, *made, (Handle a, Handle b, int c, Handle *made),
          (a, b, c, made))
INTERPOSE(MPI_Comm_split, *made, (Handle a, int b, int c, Handle *made), (a, b, c, made))
INTERPOSE(MPI_Comm_split_type, *made, (Handle a, int b, int c, Handle d, Handle *made),
          (a, b, c, d, made))
INTERPOSE(MPI_Cart_create, *made,
          (Handle a, int b, const int *c, const int *d, int e, Handle *made),
          (a, b, c, d, e, made))
INTERPOSE(MPI_Cart_sub, *made, (Handle a, const int *b, Handle *made), (a, b, made))
INTERPOSE(MPI_Graph_create, *made,
          (Handle a, int b, const int *c, const int *d, int e, Handle *made),
          (a, b, c, d, e, made))
INTERPOSE(MPI_Dist_graph_create, *made,
          (Handle a, int b, const int *c, const int *d, const int *e, const int *f, Handle g,
           int h, Handle *made),
          (a, b, c, d, e, f, g, h, made))
INTERPOSE(MPI_Dist_graph_create_adjacent, *made,
          (Handle a, int b, const int *c, const int *d, int e, const int *f, const int *g,
           Handle h, int i, Handle *made),
          (a, b, c, d, e, f, g, h, i, made))
INTERPOSE(MPI_Intercomm_create, *made, (Handle a, int b, Handle c, int d, int e, Handle *made),
          (a, b, c, d, e, made))
INTERPOSE(MPI_Intercomm_merge, *made, (Handle a, int b, Handle *made), (a, b, made))
// clang-format on
