// Moving values between C's calling conventions and flat signatures.

#ifndef AD_CONVERSION_LLVMIR_ABI_H
#define AD_CONVERSION_LLVMIR_ABI_H

#include "llvm/IR/IRBuilder.h"

namespace llvm::ad {

/// A scalar inside an aggregate, and its offset in bytes.
struct Leaf {
  Type *type;
  uint64_t offset;
};

/// The members of `type` that are not aggregates, in order.
SmallVector<Leaf> getLeaves(Type *type, const DataLayout &layout);

/// Whether bytes written as `produced` keep their meaning when read as
/// `consumed`. Either may be longer.
bool layoutsAgree(Type *produced, Type *consumed, const DataLayout &layout);

/// A pointer and a float return in registers of their own, so C cannot tell in
/// which order a struct has them. Gives such a pair in the order of `other`,
/// and any other type as it is.
Type *matchRegisters(Type *type, Type *other);

/// The type that the source function returns, in registers or in memory.
Type *getResultType(const Function &function);

/// The attributes that decide how arguments and results travel.
AttributeList getABIAttributes(LLVMContext &context, AttributeList attributes,
                               unsigned numArguments);

/// The type in C's words, where it has any.
std::string describe(Type *type);

/// Builds the body of a helper.
class HelperBuilder : public IRBuilder<> {
public:
  explicit HelperBuilder(Function *helper)
      : IRBuilder<>(&helper->getEntryBlock()), layout(helper->getDataLayout()) {
  }

  /// Zeroed stack memory that can hold a value of either type.
  Value *createSlot(Type *type, Type *other = nullptr);
  Value *at(Value *base, uint64_t offset);
  /// Stores member by member, so that each store has a scalar type.
  void storeMembers(Value *value, Value *address);
  /// Converts between the two orders of `matchRegisters`.
  Value *reorder(Value *value, Type *type);
  /// Calls with the callee's own convention.
  CallInst *call(Function *callee, ArrayRef<Value *> arguments);
  /// Returns the values: none as void, several as a struct.
  void returnAll(ArrayRef<Value *> values);

  const DataLayout &layout;
};

/// The result type that `HelperBuilder::returnAll` needs.
Type *packTypes(LLVMContext &context, ArrayRef<Type *> types);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_ABI_H
