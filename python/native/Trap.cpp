// Signal handlers and jumps behind `runTrapped`.
//
// LLVM's CrashRecoveryContext uninstalls itself on a foreign signal, hides the
// address at fault and cannot survive a stack overflow, so it does not serve.

#include "Trap.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ErrorHandling.h"

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <cxxabi.h>
#include <memory>
#include <mutex>
#include <pthread.h>

using namespace mlir::ad::python;

namespace {
/// A running `runTrapped`. Signal handlers fill it in, so it cannot allocate.
struct Frame {
  sigjmp_buf landing;
  char message[4096];
  const void *address;
};

struct Signal {
  int number;
  const char *meaning;
  struct sigaction previous;
};

/// Where handlers run, since the thread's own stack may be what ran out.
class SignalStack {
public:
  SignalStack() {
    stack_t current;
    if (sigaltstack(nullptr, &current) || !(current.ss_flags & SS_DISABLE))
      return;
    constexpr size_t size = 64 << 10;
    memory = std::make_unique_for_overwrite<char[]>(size);
    stack_t ours{memory.get(), 0, size};
    sigaltstack(&ours, nullptr);
  }

  ~SignalStack() {
    stack_t current, none{nullptr, SS_DISABLE, 0};
    if (memory && !sigaltstack(nullptr, &current) &&
        current.ss_sp == memory.get())
      sigaltstack(&none, nullptr);
  }

private:
  std::unique_ptr<char[]> memory;
};
} // namespace

// Signal handlers belong to the process, and so does this state. The key stands
// in for a thread_local, whose first use in a thread would allocate.
static pthread_key_t currentFrame;
static Signal signals[] = {
    {SIGSEGV, "invalid memory access, or a stack overflow"},
    {SIGBUS, "invalid memory access"},
    {SIGFPE, "integer division by zero, or one that overflows"},
    {SIGILL, "a trap or unreachable code was reached"},
    {SIGTRAP, "a breakpoint was reached"},
    {SIGABRT, "the program aborted"}};

static void onSignal(int number, siginfo_t *info, void *context) {
  Signal *signal = signals;
  while (signal->number != number)
    ++signal;
  bool isFault = info->si_code > 0;
  if (pthread_getspecific(currentFrame) &&
      (isFault || info->si_pid == getpid()))
    stop(signal->meaning, isFault ? info->si_addr : nullptr);

  const struct sigaction &previous = signal->previous;
  if (previous.sa_handler == SIG_DFL) {
    sigaction(number, &previous, nullptr);
    raise(number);
  } else if (previous.sa_handler == SIG_IGN) {
    // A fault cannot be ignored: it recurs, and the kernel ends the process.
    if (isFault)
      sigaction(number, &previous, nullptr);
  } else if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else {
    previous.sa_handler(number);
  }
}

void mlir::ad::python::armTraps() {
  static std::mutex mutex;
  static bool armed = false;
  std::lock_guard lock(mutex);
  if (!armed) {
    pthread_key_create(&currentFrame, nullptr);
    llvm::install_fatal_error_handler(
        [](void *, const char *reason, bool) { stop(reason); });
  }
  struct sigaction ours{};
  ours.sa_sigaction = onSignal;
  // Without SA_NODEFER, each call would have to save the signal mask.
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (Signal &signal : signals) {
    // A handler that came after ours passes signals on to it, as faulthandler
    // does. Going in front of that one again would make a cycle.
    struct sigaction current;
    sigaction(signal.number, nullptr, &current);
    if (!armed || current.sa_handler == SIG_DFL)
      sigaction(signal.number, &ours, &signal.previous);
  }
  armed = true;
}

void mlir::ad::python::stop(const char *message, const void *address) {
  auto *frame = static_cast<Frame *>(pthread_getspecific(currentFrame));
  if (!frame) {
    // A thread that the compiled code started has no caller to go back to.
    std::fprintf(stderr, "%s\n", message);
    std::abort();
  }
  size_t length = strnlen(message, sizeof(frame->message) - 1);
  std::memcpy(frame->message, message, length);
  frame->message[length] = 0;
  frame->address = address;
  siglongjmp(frame->landing, 1);
}

/// A signal from inside `malloc`, after code has corrupted the heap, leaves its
/// lock taken. The process is then lost, and had better end than hang.
static void abortIfAllocatorIsStuck() {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGABRT;
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer))
    return;
  itimerspec patience{.it_value = {.tv_sec = 30}};
  timer_settime(timer, 0, &patience, nullptr);
  // This is too large for the thread's own cache, which needs no lock.
  void *volatile probe = std::malloc(4096);
  std::free(probe);
  timer_delete(timer);
}

std::optional<Stop>
mlir::ad::python::runTrapped(llvm::function_ref<void()> body) {
  thread_local SignalStack stack;
  Frame frame;
  void *outer = pthread_getspecific(currentFrame);
  llvm::scope_exit leave([outer] { pthread_setspecific(currentFrame, outer); });
  if (sigsetjmp(frame.landing, /*savemask=*/0)) {
    pthread_setspecific(currentFrame, nullptr);
    abortIfAllocatorIsStuck();
    return Stop{frame.message, reinterpret_cast<uintptr_t>(frame.address)};
  }
  pthread_setspecific(currentFrame, &frame);
  try {
    body();
  } catch (const std::exception &exception) {
    return Stop{std::string("a C++ exception was thrown: ") + exception.what()};
  } catch (abi::__forced_unwind &) {
    throw;
  } catch (...) {
    return Stop{"a C++ exception was thrown"};
  }
  return std::nullopt;
}
