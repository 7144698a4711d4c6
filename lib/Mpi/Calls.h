// What we know of MPI's functions and constants, and the calls of our helpers.

#ifndef AD_LIB_MPI_CALLS_H
#define AD_LIB_MPI_CALLS_H

#include "Analysis/Messages.h"
#include "Rules/Mpi.h"
#include "Runtime/Flags.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::ad::mpi {

inline constexpr StringLiteral helperPrefix = "__ad_mpi_";

/// A function that has a helper of the same name in the Runtime folder.
struct Routine {
  enum Kind : uint8_t {
    Blocking,
    Collective,
    /// It makes a request, which we have to know when it completes.
    Start,
    Completion,
    /// It ends a request without moving data.
    Release,
  };

  StringLiteral name;
  Kind kind;
  /// A letter per parameter: `S` and `R` are the send and receive buffers, and
  /// `B` is both. `s`, `r` and `b` are their datatypes, and `1`, `2` and `3`
  /// their whole counts. `o` is the operation, and `w` other written memory.
  StringLiteral roles;

  /// The operand that has one of the roles `any`, or null.
  Value find(ValueRange operands, StringRef any) const;
  bool fits(Operation *call) const;
};

/// These take a name without its `MPI_`.
const Routine *findRoutine(StringRef name);
/// For a function that moves no floats: the first operand it may write through.
std::optional<unsigned> findHarmless(StringRef name);
/// The name that follows `MPI_` or `PMPI_`, or else an empty one.
StringRef stripPrefix(StringRef name);
/// Why the function called `name` is refused, and the way out; empty if it is
/// not one of MPI's that we refuse.
std::string explainRefusal(StringRef name);

/// What a datatype is known to hold before the program runs.
struct Datatype {
  enum Kind : uint8_t { Unknown, Integers, Bytes, Floats };
  Kind kind = Unknown;
  Type element;
  /// Of one item, if it has floats or bytes.
  int64_t size = 0;
};
Datatype classifyDatatype(Value handle);
bool isProduct(Value handle);
/// Whether the value is `MPI_IN_PLACE` of either library.
bool isInPlace(Value pointer);
/// Whether the pointer is a constant that leads nowhere, as that one is.
bool isSentinel(Value pointer);

/// A call of `__ad_mpi_move` or `__ad_mpi_bind`; see Runtime/Moves.c.
struct Move {
  static constexpr StringLiteral moveName = "__ad_mpi_move";
  static constexpr StringLiteral bindName = "__ad_mpi_bind";
  static constexpr int64_t sendOperand = 1, receiveOperand = 2;

  StringRef callee;
  Value record, send, receive;
  uint64_t lane = 0;
  bool transposed = false;
  MpiMode sendMode = MpiLive, receiveMode = MpiLive;
  Message message;

  static std::optional<Move> of(Operation *call);
  static LLVM::LLVMFunctionType getType(MLIRContext *context);
  LLVM::CallOp create(ImplicitLocOpBuilder &builder) const;
};

/// On a move or an MPI call: why it is refused if it sends active data, or, for
/// the call, at all.
inline constexpr StringLiteral refusalName = "ad.mpi_refusal";

} // namespace mlir::ad::mpi

#endif // AD_LIB_MPI_CALLS_H
