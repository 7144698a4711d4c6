// The flags of `__ad_mpi_move` and `__ad_mpi_bind`, for C and C++ alike.

#ifndef AD_MPI_RUNTIME_FLAGS_H
#define AD_MPI_RUNTIME_FLAGS_H

/// What the shadow of a buffer does in a move.
enum MpiMode {
  /// It gives and takes derivatives.
  MpiLive,
  /// It gives zeros and drops what it is given.
  MpiMute,
  /// It was compiled as constant; the program stops if that proves false.
  MpiStrict,
};

enum MpiFlags {
  MpiModeMask = 3,
  MpiSendShift = 0,
  MpiReceiveShift = 2,
  /// Adjoints go from the receive buffer back to the send buffer.
  MpiTransposed = 16,
};

#endif // AD_MPI_RUNTIME_FLAGS_H
