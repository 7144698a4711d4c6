// The functions of libc and libstdc++ that carry no derivative. Nothing that
// can move floats or relink a container belongs here.

#include "LibraryTables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// A set of operands, as a bit per position.
enum Written : uint8_t {
  None = 0,
  First = 1,
  Second = 2,
  Third = 4,
  All = 0xff,
};

struct Group {
  /// Where the functions write integers, text or inactive pointers that the
  /// program may read. The insides of a FILE or a lock do not count.
  Written written;
  /// Separated by spaces.
  StringLiteral names;
};

} // namespace

constexpr Group cFunctions[] = {
    // Output and files.
    {None, "printf fprintf dprintf vprintf vfprintf puts fputs putchar putc "
           "fputc fwrite fflush perror write syslog wprintf fwprintf "
           "fputs_unlocked fputc_unlocked putc_unlocked putchar_unlocked "
           "fwrite_unlocked __overflow __printf_chk __fprintf_chk "
           "__vprintf_chk __vfprintf_chk fopen fopen64 fdopen freopen tmpfile "
           "fclose fseek fseeko ftell ftello rewind feof ferror clearerr "
           "fileno setvbuf setbuf getc fgetc getchar ungetc open open64 close "
           "lseek isatty unlink flockfile funlockfile mkdir fsync putwchar "
           "fputwc fputws warnx errx ecvt fcvt"},
    {Third, "gcvt"},
    {First, "swprintf strfromd strfromf strfroml sprintf snprintf vsprintf "
            "vsnprintf asprintf strftime fgets "
            "__sprintf_chk __snprintf_chk __vsprintf_chk __vsnprintf_chk "
            "__fgets_chk"},
    // Ending the program, and exceptions other than by throwing.
    {None, "exit _exit _Exit quick_exit abort atexit __assert_fail "
           "__stack_chk_fail __cxa_atexit __cxa_thread_atexit "
           "__cxa_pure_virtual __cxa_bad_cast __cxa_bad_typeid "
           "__cxa_throw_bad_array_new_length __cxa_call_unexpected "
           "__cxa_allocate_exception __cxa_free_exception __cxa_begin_catch "
           "__cxa_end_catch __cxa_get_exception_ptr __clang_call_terminate "
           "_ZSt9terminatev _ZSt18uncaught_exceptionv "
           "_ZSt19uncaught_exceptionsv"},
    {First, "__cxa_guard_acquire __cxa_guard_release __cxa_guard_abort"},
    // Time, random numbers and the environment.
    {None,
     "clock difftime sleep usleep localtime gmtime ctime rand srand "
     "random srandom drand48 lrand48 mrand48 srand48 arc4random getenv "
     "getpid sysconf setlocale __errno_location strerror fegetround "
     "fesetround fesetenv feupdateenv fesetexceptflag feenableexcept "
     "fedisableexcept feclearexcept fetestexcept feraiseexcept nan nanf nanl "
     "omp_get_wtime omp_get_thread_num omp_get_num_threads "
     "omp_get_max_threads"},
    {First, "time gettimeofday timespec_get mktime rand_r erand48 nrand48 "
            "jrand48 fegetenv feholdexcept fegetexceptflag"},
    {Second, "clock_gettime nanosleep getrusage localtime_r gmtime_r"},
    // Text and integers.
    {None, "strlen strnlen wcslen strcmp strncmp strcasecmp strncasecmp "
           "strcoll strspn strcspn memcmp wmemcmp wcscmp bcmp strdup strndup "
           "atoi atol atoll "
           "atof abs labs llabs div ldiv lldiv toupper tolower isalpha isdigit "
           "isalnum isspace isupper islower ispunct isprint __ctype_b_loc "
           "__ctype_tolower_loc __ctype_toupper_loc"},
    {First, "strcpy strncpy stpcpy strcat strncat strtok __strcpy_chk "
            "__strncpy_chk __strcat_chk __stpcpy_chk __strncat_chk stpncpy "
            "strtok_r wcscpy wcsncpy"},
    {Second, "strtod strtof strtold strtol strtoll strtoul strtoull "
             "__isoc23_strtol __isoc23_strtoll __isoc23_strtoul "
             "__isoc23_strtoull"},
    // Locks.
    {None, "pthread_self pthread_mutex_init pthread_mutex_destroy "
           "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock "
           "pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock "
           "pthread_spin_lock pthread_spin_unlock mtx_lock mtx_unlock "
           "sched_yield"},
    // Hints, and the state of the processor.
    {None, "llvm.donothing llvm.sideeffect llvm.fake.use llvm.x86.sse.ldmxcsr"},
    {First, "llvm.x86.sse.stmxcsr"},
};

/// The starts of mangled names. The first match counts.
constexpr Group cxxPrefixes[] = {
    // Streams. A formatted value is read and never written.
    {All, "_ZNSo6sentry"},
    {First, "_ZNSo _ZSt16__ostream_insert _ZSt4endl _ZSt4ends _ZSt5flush "
            "_ZNSt8ios_base _ZNSt9basic_iosIc _ZNSd _ZNSt13basic_filebufIc "
            "_ZNSt14basic_ofstreamIc _ZNSt14basic_ifstreamIc "
            "_ZNSt13basic_fstreamIc _ZNSt12__basic_fileIc "
            "_ZNSt15basic_streambufIcSt11char_traitsIcEEC "
            "_ZNSt15basic_streambufIcSt11char_traitsIcEED "
            "_ZNSt7__cxx1115basic_stringbufIc "
            "_ZNSt7__cxx1118basic_stringstreamIc "
            "_ZNSt7__cxx1119basic_istringstreamIc "
            "_ZNSt7__cxx1119basic_ostringstreamIc _ZNSt6locale"},
    {All, "_ZNSt13basic_ostreamIwSt11char_traitsIwEE6sentry"},
    {First, "_ZNSt13basic_ostreamIw _ZNSt9basic_iosIw _ZNSt14basic_ofstreamIw "
            "_ZNSt7__cxx1119basic_ostringstreamIw"},
    {All, "_ZNSi _ZSt7getlineIc _ZSt2wsIc"},
    // Strings.
    {None, "_ZNSaIcE"},
    {All, "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"},
    {First, "_ZNSt7__cxx119to_stringE _ZN9__gnu_cxx12__to_xstringI "
            "_ZSt8to_charsPcS_"},
    // The standard exceptions.
    {First, "_ZNSt9exception _ZNSt9bad_alloc _ZNSt8bad_cast "
            "_ZNSt11logic_error _ZNSt12domain_error _ZNSt16invalid_argument "
            "_ZNSt12length_error _ZNSt12out_of_range _ZNSt13runtime_error "
            "_ZNSt11range_error _ZNSt14overflow_error _ZNSt15underflow_error"},
    {First, "_ZNSt13random_device"},
    {None, "_ZSt21__glibcxx_assert_fail _ZSt9use_facetI _ZSt9has_facetI "
           "_ZSt11_Hash_bytes _ZNSt6chrono3_V212system_clock3now "
           "_ZNSt6chrono3_V212steady_clock3now _ZNKSt5ctypeIcE13_M_widen_init "
           "_ZNKSt8__detail20_Prime_rehash_policy"},
};

/// Classes whose const members write only the object that they may return.
constexpr StringLiteral constMembersOf[] = {
    "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE",
    "St7__cxx1115basic_stringbufIc",
    "St7__cxx1118basic_stringstreamIc",
    "St7__cxx1119basic_istringstreamIc",
    "St7__cxx1119basic_ostringstreamIc",
    "St8ios_base",
    "St9basic_iosIc",
    "St12__basic_fileIc",
    "St13basic_filebufIc",
    "St6locale",
    "Si",
    "St9exception",
    "St11logic_error",
    "St13runtime_error",
    "St9type_info"};

/// Functions that return null or an address within their first argument.
constexpr StringLiteral searches[] = {"strchr",  "strrchr",   "strchrnul",
                                      "strstr",  "strpbrk",   "memchr",
                                      "memrchr", "rawmemchr", "memmem",
                                      "wmemchr", "wcschr",    "__dynamic_cast"};

static std::optional<Written> lookupCFunction(StringRef name) {
  static const llvm::StringMap<Written> table = [] {
    llvm::StringMap<Written> all;
    for (const Group &group : cFunctions)
      for (StringRef each : llvm::split(group.names, ' '))
        all[each] = group.written;
    return all;
  }();
  auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

static std::optional<Written> lookupCxxFunction(StringRef name,
                                                Operation *call) {
  if (!name.starts_with("_Z"))
    return std::nullopt;
  // Input to floats and to raw bytes has rules of its own. If the types of the
  // call did not fit those, it must not pass for inactive.
  if (lookupMemoryWriter(name, nullptr) || name.contains("sgetn"))
    return std::nullopt;
  for (const Group &group : cxxPrefixes)
    for (StringRef prefix : llvm::split(group.names, ' '))
      if (name.starts_with(prefix))
        return group.written;
  if (StringRef member = name; member.consume_front("_ZNK"))
    for (StringRef owner : constMembersOf)
      if (member.starts_with(owner))
        return call && call->getNumResults() == 0 ? First : None;
  if (StringRef free = name; free.consume_front("_ZSt")) {
    if (free.ltrim("0123456789").starts_with("__throw_"))
      return None;
    if (free.starts_with("ls") && free.contains("ERSt13basic_ostreamI"))
      return First;
    if (free.starts_with("rsIcSt11char_traitsIcESaIcEERSt13basic_istreamI"))
      return All;
  }
  return std::nullopt;
}

static bool isPointer(Value value) {
  return isa<LLVM::LLVMPointerType>(value.getType());
}

/// Whether the callee may keep the characters that it is given.
static bool isStringMember(Operation *call) {
  auto callee = call->getAttrOfType<FlatSymbolRefAttr>("callee");
  return callee && call->getNumOperands() > 1 &&
         callee.getValue().starts_with("_ZNSt7__cxx1112basic_string");
}

static KnownFunction getInactiveRule(Written written) {
  return {[written](FlowBuilder &flow, Operation *call) {
            SmallVector<Value> targets;
            for (auto [i, operand] : llvm::enumerate(call->getOperands()))
              if (isMemoryType(operand.getType()) &&
                  (written == All || (i < 8 && written >> i & 1)))
                targets.push_back(operand);
            flow.inactive(targets);
            if (isStringMember(call))
              for (Value operand : call->getOperands().drop_front())
                if (isPointer(operand))
                  flow.readArray(operand,
                                 IntegerType::get(call->getContext(), 8), {});
            for (Leaf leaf : getResultLeaves(call).value_or(Leaves()))
              if (isPointer(leaf.value))
                flow.foreign(leaf.value);
          },
          [](RuleBuilder &, Operation *) { return success(); }};
}

static void describeSearch(bool downcast, FlowBuilder &flow, Operation *call) {
  Offsets bytes = downcast ? Offsets::multiples(8) : Offsets::elements(1);
  // The last argument of a downcast is the offset of the base class, if known.
  APInt hint;
  if (downcast &&
      matchPattern(call->getOperands().back(), m_ConstantInt(&hint)) &&
      hint.isIntN(31))
    bytes = Offsets::exactly(-hint.getSExtValue());
  flow.inactive({});
  flow.offset(call->getOperand(0), bytes, call->getResult(0));
}

static LogicalResult linearizeSearch(RuleBuilder &b, Operation *call) {
  Value base = call->getOperand(0), result = call->getResult(0);
  if (!b.hasShadow(result))
    return success();
  Value found = b.primal(result), shadow = b.shadow(base);
  Value to = LLVM::PtrToIntOp::create(b, b.getI64Type(), found);
  Value from = LLVM::PtrToIntOp::create(b, b.getI64Type(), b.primal(base));
  Value distance = arith::SubIOp::create(b, to, from);
  Value moved =
      LLVM::GEPOp::create(b, found.getType(), b.getI8Type(), shadow, distance);
  Value null = LLVM::ZeroOp::create(b, found.getType());
  for (Value pointer : {found, shadow}) {
    Value isNull =
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, pointer, null);
    moved = LLVM::SelectOp::create(b, isNull, found, moved);
  }
  b.setShadow(result, moved);
  return success();
}

/// Whether `call` could be of a C function of the table. A program may have an
/// `abs`, `time` or `write` of its own, and those that take floats show it.
static bool fitsCFunction(StringRef name, Operation *call) {
  if (!call || name.contains("printf") || name.starts_with("llvm.") ||
      name.starts_with("strfrom") ||
      llvm::is_contained({"syslog", "gcvt", "ecvt", "fcvt"}, name))
    return true;
  return llvm::none_of(call->getOperandTypes(), isFloatLike);
}

std::optional<KnownFunction> ad::lookupLibraryFunction(StringRef name,
                                                       Operation *call) {
  if (std::optional<KnownFunction> writer = lookupMemoryWriter(name, call))
    return writer;
  if (llvm::is_contained(searches, name)) {
    if (call && (!hasOperands(call, "p") || call->getNumResults() != 1 ||
                 !isPointer(call->getResult(0))))
      return std::nullopt;
    return KnownFunction{
        std::bind_front(describeSearch, name == "__dynamic_cast"),
        linearizeSearch};
  }
  if (name.starts_with("llvm.objectsize."))
    return getConstantFunction();
  std::optional<Written> written = lookupCFunction(name);
  if (written && !fitsCFunction(name, call))
    return std::nullopt;
  if (!written)
    written = lookupCxxFunction(name, call);
  if (!written)
    return std::nullopt;
  return getInactiveRule(*written);
}
