// Reads and writes calls of BLAS in its Fortran and C conventions.

#include "BlasCall.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::blas;

namespace {

/// The letters of `parameters` are: `o` the order, which Fortran lacks; `t` and
/// `u` whether a and b are transposed; `m`, `n`, `k`; `x` and `y` alpha and
/// beta; and for each array a capital, then its stride.
struct Spelling {
  StringLiteral name, parameters;
};

using Arguments = llvm::SmallDenseMap<char, Value, 16>;

} // namespace

/// In the order of `Routine`.
constexpr Spelling spellings[] = {
    {"dot", "nAaBb"},      {"nrm2", "nAa"},           {"axpy", "nxAaCc"},
    {"scal", "nxCc"},      {"copy", "nAaCc"},         {"gemv", "otmnxAaBbyCc"},
    {"ger", "omnxAaBbCc"}, {"gemm", "otumnkxAaBbyCc"}};

constexpr StringLiteral suffixes[] = {"", "_", "64_", "_64_", "_64"};
constexpr int64_t cblasRowMajor = 101, cblasColumnMajor = 102;
constexpr int64_t cblasNoTranspose = 111, cblasTranspose = 112;

static bool isOneOf(char letter, StringRef set) { return set.contains(letter); }

static Value constant(ImplicitLocOpBuilder &b, int64_t number, unsigned width) {
  return arith::ConstantIntOp::create(b, number, width);
}

static Value choose(ImplicitLocOpBuilder &b, Value condition, Value ifTrue,
                    Value ifFalse) {
  return b.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
}

static Value differ(ImplicitLocOpBuilder &b, Value left, Value right) {
  return b.createOrFold<arith::XOrIOp>(left, right);
}

static void swapIf(ImplicitLocOpBuilder &b, Value condition, Value &first,
                   Value &second) {
  Value chosen = choose(b, condition, second, first);
  second = choose(b, condition, first, second);
  first = chosen;
}

Array blas::transposed(ImplicitLocOpBuilder &builder, Array matrix) {
  matrix.rowMajor = differ(builder, matrix.rowMajor, constant(builder, 1, 1));
  return matrix;
}

Symbol Symbol::with(Routine other, Convention how) const {
  Symbol symbol = *this;
  symbol.routine = other;
  symbol.convention = how;
  return symbol;
}

Symbol Symbol::getCallee(Routine other) const {
  return with(other,
              convention == Convention::C ? convention : Convention::Adapter);
}

std::string Symbol::getName() const {
  StringRef prefix = convention == Convention::C         ? "cblas_"
                     : convention == Convention::Adapter ? "ad.blas."
                                                         : "";
  return (prefix + (single ? "s" : "d") +
          spellings[llvm::to_underlying(routine)].name + suffix)
      .str();
}

StringRef Symbol::getParameters() const {
  StringRef letters = spellings[llvm::to_underlying(routine)].parameters;
  return convention == Convention::Fortran ? letters.ltrim('o') : letters;
}

Type Symbol::getElementType(MLIRContext *context) const {
  return single ? Type(Float32Type::get(context)) : Float64Type::get(context);
}

LLVM::LLVMFunctionType Symbol::getType(MLIRContext *context) const {
  Builder b(context);
  Type element = getElementType(context);
  SmallVector<Type> types;
  for (char letter : getParameters()) {
    if (convention == Convention::Fortran || isOneOf(letter, "ABC"))
      types.push_back(LLVM::LLVMPointerType::get(context));
    else if (isOneOf(letter, "xy"))
      types.push_back(element);
    else if (isOneOf(letter, "otu"))
      types.push_back(b.getI32Type());
    else
      types.push_back(b.getIntegerType(
          wide || convention == Convention::Adapter ? 64 : 32));
  }
  bool returns = routine == Routine::Dot || routine == Routine::Nrm2;
  return LLVM::LLVMFunctionType::get(
      returns ? element : LLVM::LLVMVoidType::get(context), types);
}

/// Whether `given` are the `wanted` parameters, perhaps followed by the lengths
/// of Fortran's strings.
static bool beginsWith(TypeRange given, TypeRange wanted) {
  return given.take_front(wanted.size()) == wanted &&
         llvm::all_of(given.drop_front(wanted.size()),
                      llvm::IsaPred<IntegerType>);
}

bool Symbol::fits(Operation *call) const {
  LLVM::LLVMFunctionType type = getType(call->getContext());
  // Subroutines are often declared to return an int.
  bool returns = isFloatLike(type.getReturnType());
  if (returns ? call->getResultTypes() != TypeRange(type.getReturnTypes())
              : llvm::any_of(call->getResultTypes(), isFloatLike))
    return false;
  return beginsWith(call->getOperandTypes(), type.getParams());
}

std::optional<Symbol> Symbol::parse(StringRef name, Operation *call) {
  Symbol symbol;
  symbol.convention = name.consume_front("cblas_")     ? Convention::C
                      : name.consume_front("ad.blas.") ? Convention::Adapter
                                                       : Convention::Fortran;
  symbol.single = name.consume_front("s");
  if (!symbol.single && !name.consume_front("d"))
    return std::nullopt;
  const Spelling *spelling =
      llvm::find_if(spellings, [&](const Spelling &each) {
        return name.consume_front(each.name);
      });
  const StringLiteral *suffix = llvm::find(suffixes, name);
  if (spelling == std::end(spellings) || suffix == std::end(suffixes) ||
      (name.empty() && symbol.convention != Convention::C))
    return std::nullopt;
  symbol.routine = static_cast<Routine>(spelling - spellings);
  symbol.suffix = *suffix;
  symbol.wide = name.contains("64");
  if (!call || symbol.fits(call))
    return symbol;
  // A library with 64-bit integers need not say so in its names.
  symbol.wide = true;
  return symbol.fits(call) ? std::optional(symbol) : std::nullopt;
}

Value Symbol::getOperand(Operation *call, char member) const {
  size_t position = getParameters().find(member);
  return position == StringRef::npos ? Value() : call->getOperand(position);
}

Call Symbol::read(ImplicitLocOpBuilder &builder, Operation *call,
                  function_ref<Value(Value)> map) const {
  return read(builder, llvm::map_to_vector(call->getOperands(), map));
}

Call Symbol::read(ImplicitLocOpBuilder &b, ValueRange arguments) const {
  bool fortran = convention == Convention::Fortran;
  auto compare = [&](arith::CmpIPredicate predicate, Value value, int64_t to) {
    return b.createOrFold<arith::CmpIOp>(
        predicate, value, arith::ConstantIntOp::create(b, value.getType(), to));
  };
  Arguments of;
  of['o'] = constant(b, 0, 1);
  for (auto [letter, argument] : llvm::zip(getParameters(), arguments)) {
    Value value = argument;
    auto load = [&](Type type) {
      if (fortran)
        value = LLVM::LoadOp::create(b, type, value);
    };
    if (letter == 'o') {
      value = compare(arith::CmpIPredicate::eq, value, cblasRowMajor);
    } else if (isOneOf(letter, "tu") && fortran) {
      load(b.getI8Type());
      value = arith::OrIOp::create(b, value, constant(b, 'a' - 'A', 8));
      value = compare(arith::CmpIPredicate::ne, value, 'n');
    } else if (isOneOf(letter, "tu")) {
      value = compare(arith::CmpIPredicate::ne, value, cblasNoTranspose);
    } else if (isOneOf(letter, "xy")) {
      load(getElementType(b.getContext()));
    } else if (!isOneOf(letter, "ABC")) {
      load(b.getIntegerType(wide ? 64 : 32));
      if (!value.getType().isInteger(64))
        value = b.createOrFold<arith::ExtSIOp>(b.getI64Type(), value);
    }
    of[letter] = value;
  }

  Call call{routine, of['m'], of['n'], of['k'], of['x'], of['y']};
  call.a = {of['A'], of['a']};
  call.b = {of['B'], of['b']};
  call.c = {of['C'], of['c']};
  if (Value transpose = of['t'])
    call.a.rowMajor = differ(b, of['o'], transpose);
  if (Value transpose = of['u'])
    call.b.rowMajor = differ(b, of['o'], transpose);
  if (routine == Routine::Ger || routine == Routine::Gemm)
    call.c.rowMajor = of['o'];
  if (routine == Routine::Gemv)
    swapIf(b, of['t'], call.m, call.n);
  return call;
}

/// The arguments of `call` other than its order and transposes.
static Arguments getArguments(const Call &call) {
  return {{'m', call.m},        {'n', call.n},       {'k', call.k},
          {'x', call.alpha},    {'y', call.beta},    {'A', call.a.data},
          {'a', call.a.stride}, {'B', call.b.data},  {'b', call.b.stride},
          {'C', call.c.data},   {'c', call.c.stride}};
}

LLVM::CallOp Symbol::create(ImplicitLocOpBuilder &b, const Call &call) const {
  Symbol callee = getCallee(call.routine);
  LLVM::LLVMFunctionType type = callee.getType(b.getContext());
  Value rowMajor = call.c.rowMajor ? call.c.rowMajor : call.a.rowMajor;
  auto enumerate = [&](Value condition, int64_t ifTrue, int64_t ifFalse) {
    Value first = constant(b, ifTrue, 32);
    return choose(b, condition, first, constant(b, ifFalse, 32));
  };
  Arguments of = getArguments(call);
  SmallVector<Value> arguments;
  for (auto [letter, wanted] :
       llvm::zip(callee.getParameters(), type.getParams())) {
    Value value = of[letter];
    if (letter == 'o')
      value = enumerate(rowMajor, cblasRowMajor, cblasColumnMajor);
    else if (isOneOf(letter, "tu"))
      value = enumerate(
          differ(b, rowMajor, (letter == 't' ? call.a : call.b).rowMajor),
          cblasTranspose, cblasNoTranspose);
    else if (value.getType() != wanted)
      value = b.createOrFold<arith::TruncIOp>(wanted, value);
    arguments.push_back(value);
  }
  return LLVM::CallOp::create(b, type, callee.getName(), arguments);
}

/// The arguments of the column-major call that does what `call` does.
static Arguments getFortranArguments(ImplicitLocOpBuilder &b, Call call) {
  Value transposeA = call.a.rowMajor, transposeB = call.b.rowMajor;
  if (call.routine == Routine::Gemv)
    swapIf(b, transposeA, call.m, call.n);
  // A row-major product is the product of the transposes, the other way round.
  if (Value flipped = call.c.rowMajor) {
    swapIf(b, flipped, call.m, call.n);
    swapIf(b, flipped, call.a.data, call.b.data);
    swapIf(b, flipped, call.a.stride, call.b.stride);
    if (call.routine == Routine::Gemm) {
      transposeA = differ(b, transposeA, flipped);
      transposeB = differ(b, transposeB, flipped);
      swapIf(b, flipped, transposeA, transposeB);
    }
  }
  Arguments of = getArguments(call);
  Value yes = constant(b, 'T', 8), no = constant(b, 'N', 8);
  if (transposeA)
    of['t'] = choose(b, transposeA, yes, no);
  if (transposeB)
    of['u'] = choose(b, transposeB, yes, no);
  return of;
}

LogicalResult Symbol::defineAdapter(RuleBuilder &builder,
                                    LLVM::LLVMFuncOp adapter) const {
  MLIRContext *context = builder.getContext();
  Symbol target = with(routine, Convention::Fortran);
  std::string name = target.getName();
  // The program's own declaration counts, with or without lengths of strings.
  LLVM::LLVMFunctionType type = target.getType(context);
  SmallVector<Type> parameters(type.getParams());
  for (char letter : target.getParameters())
    if (isOneOf(letter, "tu"))
      parameters.push_back(builder.getI64Type());
  auto known = dyn_cast_or_null<LLVM::LLVMFuncOp>(
      builder.lookup(FlatSymbolRefAttr::get(context, name)));
  if (known && beginsWith(known.getArgumentTypes(), type.getParams()) &&
      (!isFloatLike(type.getReturnType()) ||
       known.getFunctionType().getReturnType() == type.getReturnType()))
    type = known.getFunctionType();
  else
    type = LLVM::LLVMFunctionType::get(type.getReturnType(), parameters);
  if (failed(builder.declare(name, type)))
    return failure();

  adapter.setLinkage(LLVM::Linkage::Internal);
  ImplicitLocOpBuilder b(adapter.getLoc(), context);
  b.setInsertionPointToStart(adapter.addEntryBlock(b));
  Arguments of = getFortranArguments(b, read(b, adapter.getArguments()));
  SmallVector<Value> arguments;
  // An i64 in memory reads as the same i32, so this suits either width.
  for (char letter : target.getParameters()) {
    arguments.push_back(of[letter]);
    if (isOneOf(letter, "ABC"))
      continue;
    arguments.back() =
        LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(context),
                               of[letter].getType(), constant(b, 1, 32));
    LLVM::StoreOp::create(b, of[letter], arguments.back());
  }
  for (Type length : type.getParams().drop_front(arguments.size()))
    arguments.push_back(arith::ConstantIntOp::create(b, length, 1));
  ValueRange results =
      LLVM::CallOp::create(b, type, name, arguments)->getResults();
  LLVM::ReturnOp::create(b, results.take_front(adapter.getNumResults()));
  return success();
}

LogicalResult Symbol::declare(RuleBuilder &builder, Routine other) const {
  Symbol callee = getCallee(other);
  FailureOr<FlatSymbolRefAttr> name =
      builder.declare(callee.getName(), callee.getType(builder.getContext()));
  if (failed(name))
    return failure();
  auto function = cast<LLVM::LLVMFuncOp>(builder.lookup(*name));
  if (callee.convention == Convention::Adapter && function.isExternal())
    return callee.defineAdapter(builder, function);
  return success();
}
