// The tables of MPI's functions and constants.

#include "Calls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::mpi;

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

constexpr Routine routines[] = {
    {"Send", Routine::Blocking, "S1s..."},
    {"Ssend", Routine::Blocking, "S1s..."},
    {"Bsend", Routine::Blocking, "S1s..."},
    {"Rsend", Routine::Blocking, "S1s..."},
    {"Recv", Routine::Blocking, "R2r...w"},
    {"Sendrecv", Routine::Blocking, "S1s..R2r...w"},
    {"Sendrecv_replace", Routine::Blocking, "B3b.....w"},
    {"Isend", Routine::Start, "S1s...w"},
    {"Issend", Routine::Start, "S1s...w"},
    {"Ibsend", Routine::Start, "S1s...w"},
    {"Irsend", Routine::Start, "S1s...w"},
    {"Irecv", Routine::Start, "R2r...w"},
    {"Ibarrier", Routine::Start, ".w"},
    {"Wait", Routine::Completion, "ww"},
    {"Waitall", Routine::Completion, ".ww"},
    {"Waitany", Routine::Completion, ".www"},
    {"Waitsome", Routine::Completion, ".wwww"},
    {"Test", Routine::Completion, "www"},
    {"Testall", Routine::Completion, ".www"},
    {"Testany", Routine::Completion, ".wwww"},
    {"Testsome", Routine::Completion, ".wwww"},
    {"Request_free", Routine::Release, "w"},
    {"Bcast", Routine::Collective, "B3b.."},
    {"Reduce", Routine::Collective, "SR3bo.."},
    {"Allreduce", Routine::Collective, "SR3bo."},
    {"Scan", Routine::Collective, "SR3bo."},
    {"Exscan", Routine::Collective, "SR3bo."},
    {"Reduce_scatter", Routine::Collective, "SR.bo."},
    {"Reduce_scatter_block", Routine::Collective, "SR.bo."},
    {"Gather", Routine::Collective, "S1sR.r.."},
    {"Gatherv", Routine::Collective, "S1sR..r.."},
    {"Scatter", Routine::Collective, "S.sR2r.."},
    {"Scatterv", Routine::Collective, "S..sR2r.."},
    {"Allgather", Routine::Collective, "S1sR.r."},
    {"Allgatherv", Routine::Collective, "S1sR..r."},
    {"Alltoall", Routine::Collective, "S.sR.r."},
    {"Alltoallv", Routine::Collective, "S..sR..r."},
};

namespace {
/// Names apart by spaces. A `*` at either end stands for any text.
template <typename Fact>
struct Group {
  StringLiteral patterns;
  Fact fact;
};
} // namespace

template <typename Fact, size_t Count>
static std::optional<Fact> findGroup(const Group<Fact> (&groups)[Count],
                                     StringRef name) {
  for (const Group<Fact> &group : groups)
    for (StringRef pattern : llvm::split(group.patterns, ' '))
      if (pattern.consume_front("*")  ? name.ends_with(pattern)
          : pattern.consume_back("*") ? name.starts_with(pattern)
                                      : name == pattern)
        return group.fact;
  return std::nullopt;
}

constexpr unsigned writesNothing = ~0U;

constexpr Group<unsigned> harmless[] = {
    {"Barrier Wtime Wtick Abort Pcontrol Aint_* Comm_set_errhandler "
     "Comm_set_name *_c2f *_f2c",
     writesNothing},
    {"Probe Iprobe Cart_shift Cart_coords Comm_split", 3},
    {"Get_count Get_elements* Cart_rank Cart_get Comm_compare Pack_size", 2},
    {"Comm_rank Comm_size Comm_remote_* Comm_test_inter Comm_group Comm_dup "
     "Comm_dup_with_info Comm_create Comm_create_group Comm_split_type "
     "Comm_get_name Comm_get_attr Cart_create Cart_sub Cartdim_get Dims_create "
     "Topo_test Graph* Dist_graph_* Intercomm_create Intercomm_merge "
     "Get_address Type_size* Type_get_* Test_cancelled Op_create Error_string "
     "Error_class File_write File_write_at File_write_all File_write_at_all",
     1},
    {"Init Init_thread Initialized Finalize Finalized Query_thread "
     "Is_thread_main Get_version Get_library_version Get_processor_name "
     "Comm_free Group_* Type_* Op_free Info_* Buffer_attach Buffer_detach "
     "File_open File_close File_set_view File_set_size File_seek File_sync",
     0},
};

constexpr Group<StringLiteral> refused[] = {
    {"Win_* Put Get Accumulate Get_accumulate Fetch_and_op Compare_and_swap "
     "Rput Rget Raccumulate Rget_accumulate",
     "one-sided communication has no derivative; use sends and receives or a "
     "collective"},
    {"*_init Start Startall Pready* Parrived",
     "persistent requests have no derivative; use MPI_Isend and MPI_Irecv"},
    {"Neighbor_* Ineighbor_*",
     "neighbourhood collectives have no derivative; use MPI_Sendrecv or "
     "MPI_Alltoallv"},
    {"Ibcast Ireduce* Iallreduce Igather* Iscatter* Iallgather* Ialltoall* "
     "Iscan Iexscan Isendrecv* Comm_idup*",
     "this non-blocking call has no derivative; use its blocking form"},
    {"Alltoallw", "a datatype per rank is not followed; use MPI_Alltoallv"},
    {"Mprobe Improbe Mrecv Imrecv",
     "matched receives have no derivative; use MPI_Probe and MPI_Recv"},
    {"Cancel", "a cancelled message has no derivative; complete the request"},
    {"Request_get_status",
     "the derivative of a message comes when its request is completed; use "
     "MPI_Test"},
    {"Comm_spawn* Comm_accept Comm_connect Comm_join",
     "other jobs do not take part in the derivative; connect to them outside "
     "the differentiated code"},
};

Value Routine::find(ValueRange operands, StringRef any) const {
  size_t position = roles.find_first_of(any);
  return position == StringRef::npos ? Value() : operands[position];
}

bool Routine::fits(Operation *call) const {
  if (call->getNumOperands() != roles.size() || call->getNumResults() != 1 ||
      !call->getResult(0).getType().isInteger(32))
    return false;
  return llvm::all_of(llvm::zip(roles, call->getOperandTypes()), [](auto pair) {
    auto [role, type] = pair;
    return isa<LLVM::LLVMPointerType>(type)
               ? !llvm::isDigit(role)
               : type.isInteger(32) && !StringRef("SRBw").contains(role);
  });
}

const Routine *mpi::findRoutine(StringRef name) {
  const Routine *found = llvm::find_if(
      routines, [&](const Routine &each) { return each.name == name; });
  return found == std::end(routines) ? nullptr : found;
}

std::optional<unsigned> mpi::findHarmless(StringRef name) {
  return findGroup(harmless, name);
}

StringRef mpi::stripPrefix(StringRef name) {
  return name.consume_front("MPI_") || name.consume_front("PMPI_") ? name : "";
}

/// Whether the name is Fortran's for a function that moves data.
static bool isFortranName(StringRef name) {
  if (!name.consume_front("mpi_") || !name.consume_back("_") || name.empty())
    return false;
  name.consume_back("ts");
  name.consume_back("_f08");
  std::string capitalized = name.take_front().upper() + name.drop_front().str();
  return findRoutine(capitalized) || findGroup(refused, capitalized);
}

std::string mpi::explainRefusal(StringRef name) {
  StringRef stem = stripPrefix(name);
  bool isLarge = stem.consume_back("_c");
  std::optional<StringLiteral> why = findGroup(refused, stem);
  if (!why && isLarge && findRoutine(stem))
    why = StringLiteral("calls with large counts have no derivative; use the "
                        "form with int counts");
  if (isFortranName(name))
    why = StringLiteral("only MPI's C functions have derivatives; call those");
  if (!why)
    return "";
  return ("'" + name + "' cannot be differentiated: " + *why +
          ", or, if it carries no active data on any rank, call it in an "
          "inactive function")
      .str();
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// Open MPI's predefined handles are addresses, and MPICH's are numbers.
static bool isHandle(Value value, StringRef openMpi, uint32_t mpich) {
  if (auto address = value.getDefiningOp<LLVM::AddressOfOp>()) {
    StringRef name = address.getGlobalName();
    return name.consume_front("ompi_mpi_") && name == openMpi;
  }
  APInt number;
  return matchPattern(value, m_ConstantInt(&number)) && number == mpich;
}

namespace {
struct NamedType {
  StringLiteral openMpi;
  uint32_t mpich;
  Datatype::Kind kind;
  /// The bytes of one float and of the whole.
  int width = 0, size = 0;
};
} // namespace

/// Any other type is looked at when the program runs.
constexpr NamedType namedTypes[] = {
    {"double", 0x4c00080b, Datatype::Floats, 8, 8},
    {"float", 0x4c00040a, Datatype::Floats, 4, 4},
    {"c_double_complex", 0x4c001041, Datatype::Floats, 8, 16},
    {"c_float_complex", 0x4c000840, Datatype::Floats, 4, 8},
    {"cxx_dblcplex", 0x4c001035, Datatype::Floats, 8, 16},
    {"cxx_cplex", 0x4c000834, Datatype::Floats, 4, 8},
    {"dblcplex", 0x4c001022, Datatype::Floats, 8, 16},
    {"byte", 0x4c00010d, Datatype::Bytes, 1, 1},
    {"packed", 0x4c00010f, Datatype::Bytes, 1, 1},
    {"char", 0x4c000101, Datatype::Bytes, 1, 1},
    {"unsigned_char", 0x4c000102, Datatype::Bytes, 1, 1},
    {"short", 0x4c000203, Datatype::Integers},
    {"unsigned_short", 0x4c000204, Datatype::Integers},
    {"int", 0x4c000405, Datatype::Integers},
    {"unsigned", 0x4c000406, Datatype::Integers},
    {"long", 0x4c000807, Datatype::Integers},
    {"unsigned_long", 0x4c000808, Datatype::Integers},
    {"long_long_int", 0x4c000809, Datatype::Integers},
    {"unsigned_long_long", 0x4c000819, Datatype::Integers},
    {"int32_t", 0x4c000439, Datatype::Integers},
    {"uint32_t", 0x4c00043d, Datatype::Integers},
    {"int64_t", 0x4c00083a, Datatype::Integers},
    {"uint64_t", 0x4c00083e, Datatype::Integers},
    {"2int", 0x4c000816, Datatype::Integers},
    {"c_bool", 0x4c00013f, Datatype::Integers},
    {"cxx_bool", 0x4c000133, Datatype::Integers},
};

Datatype mpi::classifyDatatype(Value handle) {
  Builder b(handle.getContext());
  for (const NamedType &type : namedTypes)
    if (isHandle(handle, type.openMpi, type.mpich))
      return {type.kind,
              type.width == 8   ? b.getF64Type()
              : type.width == 4 ? b.getF32Type()
                                : Type(),
              type.size};
  return {};
}

bool mpi::isProduct(Value handle) {
  return isHandle(handle, "op_prod", 0x58000004);
}

bool mpi::isInPlace(Value pointer) {
  auto cast = pointer.getDefiningOp<LLVM::IntToPtrOp>();
  APInt number;
  return cast && matchPattern(cast.getArg(), m_ConstantInt(&number)) &&
         (number.isOne() || number.isAllOnes());
}

bool mpi::isSentinel(Value pointer) {
  return isInPlace(pointer) || pointer.getDefiningOp<LLVM::ZeroOp>();
}

//===----------------------------------------------------------------------===//
// Moves
//===----------------------------------------------------------------------===//

LLVM::LLVMFunctionType Move::getType(MLIRContext *context) {
  Builder b(context);
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  return LLVM::LLVMFunctionType::get(
      b.getType<LLVM::LLVMVoidType>(),
      {pointer, pointer, pointer, b.getI64Type(), b.getI32Type()});
}

std::optional<Move> Move::of(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  std::optional<Message> message = Message::of(op);
  APInt lane, flags;
  if (!call || !message ||
      (call.getCallee() != moveName && call.getCallee() != bindName) ||
      call.getCalleeFunctionType() != getType(op->getContext()) ||
      !matchPattern(op->getOperand(3), m_ConstantInt(&lane)) ||
      !matchPattern(op->getOperand(4), m_ConstantInt(&flags)))
    return std::nullopt;
  uint64_t bits = flags.getZExtValue();
  return Move{*call.getCallee(),
              op->getOperand(0),
              op->getOperand(sendOperand),
              op->getOperand(receiveOperand),
              lane.getZExtValue(),
              (bits & MpiTransposed) != 0,
              static_cast<MpiMode>(bits >> MpiSendShift & MpiModeMask),
              static_cast<MpiMode>(bits >> MpiReceiveShift & MpiModeMask),
              *message};
}

LLVM::CallOp Move::create(ImplicitLocOpBuilder &b) const {
  Value null = LLVM::ZeroOp::create(b, record.getType());
  Value number =
      arith::ConstantIntOp::create(b, static_cast<int64_t>(lane), 64);
  Value flags = arith::ConstantIntOp::create(
      b,
      sendMode << MpiSendShift | receiveMode << MpiReceiveShift |
          (transposed ? MpiTransposed : 0),
      32);
  auto call = LLVM::CallOp::create(
      b, getType(b.getContext()), callee,
      {record, send ? send : null, receive ? receive : null, number, flags});
  message.attachTo(call);
  return call;
}
