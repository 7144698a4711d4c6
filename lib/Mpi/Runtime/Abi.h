// The part of MPI's binary interface that the helpers use, for Open MPI (with
// OPEN_MPI defined) and for MPICH. Declaring it here lets the project build
// without either library.

#ifndef AD_MPI_RUNTIME_ABI_H
#define AD_MPI_RUNTIME_ABI_H

#include <stddef.h>

#ifdef OPEN_MPI

typedef void *Handle;
typedef struct {
  int source, tag, error, cancelled;
  size_t bytes;
} Status;

extern char ompi_mpi_comm_world[], ompi_mpi_comm_self[], ompi_mpi_comm_null[],
    ompi_request_null[], ompi_mpi_errors_are_fatal[], ompi_mpi_byte[],
    ompi_mpi_packed[], ompi_mpi_int[], ompi_mpi_double[], ompi_mpi_op_max[],
    ompi_mpi_op_min[], ompi_mpi_op_sum[], ompi_mpi_op_minloc[],
    ompi_mpi_op_maxloc[];
#define EITHER(open, mpich) (open)

#else

typedef int Handle;
typedef struct {
  int bytesLow, bytesHigh, source, tag, error;
} Status;
#define EITHER(open, mpich) (mpich)

#endif

#define HANDLE(open, mpich) ((Handle)EITHER(open, mpich))
#define COMM_WORLD HANDLE(ompi_mpi_comm_world, 0x44000000)
#define COMM_SELF HANDLE(ompi_mpi_comm_self, 0x44000001)
#define COMM_NULL HANDLE(ompi_mpi_comm_null, 0x04000000)
#define REQUEST_NULL HANDLE(ompi_request_null, 0x2c000000)
#define ERRORS_ARE_FATAL HANDLE(ompi_mpi_errors_are_fatal, 0x54000000)
#define TYPE_BYTE HANDLE(ompi_mpi_byte, 0x4c00010d)
#define TYPE_PACKED HANDLE(ompi_mpi_packed, 0x4c00010f)
#define TYPE_INT HANDLE(ompi_mpi_int, 0x4c000405)
#define TYPE_DOUBLE HANDLE(ompi_mpi_double, 0x4c00080b)
#define OP_MAX HANDLE(ompi_mpi_op_max, 0x58000001)
#define OP_MIN HANDLE(ompi_mpi_op_min, 0x58000002)
#define OP_SUM HANDLE(ompi_mpi_op_sum, 0x58000003)
#define OP_MINLOC HANDLE(ompi_mpi_op_minloc, 0x5800000b)
#define OP_MAXLOC HANDLE(ompi_mpi_op_maxloc, 0x5800000c)
#define IN_PLACE ((void *)EITHER(1L, -1L))
#define STATUS_IGNORE ((Status *)EITHER(0L, 1L))

enum {
  AnySource = EITHER(-1, -2),
  ProcNull = EITHER(-2, -1),
  AnyTag = -1,
  Undefined = -32766,
  OrderC = EITHER(0, 56),
  MaxObjectName = 128,
};

enum Combiner {
  Named = EITHER(0, 1),
  Dup,
  Contiguous,
  Vector,
  HVector = Vector + 2,
  Indexed,
  HIndexed = Indexed + 2,
  IndexedBlock,
  Struct = IndexedBlock + 2,
  Subarray,
  Resized = Subarray + 5,
  HIndexedBlock,
};

typedef int CopyAttribute(Handle, int, void *, void *, void *, int *);
typedef int DeleteAttribute(Handle, int, void *, void *);

// Calls that stand for the user's own go by the names that a profiler sees.

typedef int StartSend(const void *, int, Handle, int, int, Handle, Handle *);
StartSend MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend;
int MPI_Irecv(void *, int, Handle, int, int, Handle, Handle *);
int MPI_Ibarrier(Handle, Handle *);
int MPI_Test(Handle *, int *, Status *);
int MPI_Testall(int, Handle *, int *, Status *);
int MPI_Testany(int, Handle *, int *, int *, Status *);
int MPI_Testsome(int, Handle *, int *, int *, Status *);
int MPI_Request_free(Handle *);
int MPI_Bcast(void *, int, Handle, int, Handle);
int MPI_Reduce(const void *, void *, int, Handle, Handle, int, Handle);
typedef int Reduction(const void *, void *, int, Handle, Handle, Handle);
Reduction MPI_Allreduce, MPI_Scan, MPI_Exscan, MPI_Reduce_scatter_block;
int MPI_Reduce_scatter(const void *, void *, const int *, Handle, Handle,
                       Handle);
typedef int Rooted(const void *, int, Handle, void *, int, Handle, int, Handle);
Rooted MPI_Gather, MPI_Scatter;
typedef int Rootless(const void *, int, Handle, void *, int, Handle, Handle);
Rootless MPI_Allgather, MPI_Alltoall;
int MPI_Gatherv(const void *, int, Handle, void *, const int *, const int *,
                Handle, int, Handle);
int MPI_Scatterv(const void *, const int *, const int *, Handle, void *, int,
                 Handle, int, Handle);
int MPI_Allgatherv(const void *, int, Handle, void *, const int *, const int *,
                   Handle, Handle);
int MPI_Alltoallv(const void *, const int *, const int *, Handle, void *,
                  const int *, const int *, Handle, Handle);

// All else goes straight to the library.

StartSend PMPI_Isend;
Reduction PMPI_Allreduce;
Rootless PMPI_Allgather;
__typeof__(MPI_Test) PMPI_Test;
__typeof__(MPI_Request_free) PMPI_Request_free;
__typeof__(MPI_Bcast) PMPI_Bcast;
__typeof__(MPI_Reduce) PMPI_Reduce;
__typeof__(MPI_Reduce_scatter) PMPI_Reduce_scatter;
__typeof__(MPI_Gatherv) PMPI_Gatherv;
__typeof__(MPI_Scatterv) PMPI_Scatterv;
__typeof__(MPI_Allgatherv) PMPI_Allgatherv;
__typeof__(MPI_Alltoallv) PMPI_Alltoallv;
int PMPI_Abort(Handle, int);
int PMPI_Barrier(Handle);
int PMPI_Finalized(int *);
double PMPI_Wtime(void);
int PMPI_Recv(void *, int, Handle, int, int, Handle, Status *);
int PMPI_Iprobe(int, int, Handle, int *, Status *);
int PMPI_Wait(Handle *, Status *);
int PMPI_Request_get_status(Handle, int *, Status *);
int PMPI_Get_count(const Status *, Handle, int *);
int PMPI_Get_elements_x(const Status *, Handle, long *);
int PMPI_Pack_size(int, Handle, Handle, int *);
int PMPI_Pack(const void *, int, Handle, void *, int, int *, Handle);
int PMPI_Comm_rank(Handle, int *);
int PMPI_Comm_size(Handle, int *);
int PMPI_Comm_test_inter(Handle, int *);
int PMPI_Comm_split(Handle, int, int, Handle *);
int PMPI_Comm_free(Handle *);
int PMPI_Comm_set_errhandler(Handle, Handle);
typedef int CreateKey(CopyAttribute *, DeleteAttribute *, int *, void *);
CreateKey PMPI_Comm_create_keyval, PMPI_Type_create_keyval;
int PMPI_Comm_get_attr(Handle, int, void *, int *);
int PMPI_Comm_set_attr(Handle, int, void *);
int PMPI_Type_get_attr(Handle, int, void *, int *);
int PMPI_Type_set_attr(Handle, int, void *);
int PMPI_Type_get_name(Handle, char *, int *);
int PMPI_Type_size_x(Handle, long *);
int PMPI_Type_get_extent(Handle, long *, long *);
int PMPI_Type_get_envelope(Handle, int *, int *, int *, int *);
int PMPI_Type_get_contents(Handle, int, int, int, int *, long *, Handle *);
int PMPI_Type_free(Handle *);

#endif // AD_MPI_RUNTIME_ABI_H
