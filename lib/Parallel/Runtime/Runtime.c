// The helpers of parallel derivatives. Helpers.cpp copies those that a module
// needs into it. Only those for teams need OpenMP.

#include "Sums.h"

// From Lowering/Runtime.mlir.
void __ad_fail(const char *message);
char *__ad_tape_grow(struct ADTape *tape, long bytes);
void *__ad_allocate(long bytes);

HELPER void *__ad_zeroed(long bytes) {
  return __builtin_memset(__ad_allocate(bytes + 1), 0, bytes);
}

//===----------------------------------------------------------------------===//
// A tape for each thread
//===----------------------------------------------------------------------===//

// Its storage is cut from the request's tape, so that it is released and cached
// with that. The pieces start small, for regions that are entered often.
enum { CacheLine = 64, SmallestPiece = 256, LargestSpare = 1 << 18 };

HELPER char *__ad_tape_supply(struct ADTape *tape, long bytes) {
  unsigned long wanted = bytes, limit = 1UL << 60;
  unsigned long size = (wanted < limit ? wanted : limit) + tape->earlier;
  size = (size + CacheLine) & -CacheLine;
  if (tape->earlier < LargestSpare)
    tape->earlier *= 2;

  struct ADTape *root = tape->root;
  __ad_lock_storage();
  char *start = root->cursor;
  if (size + CacheLine >= (unsigned long)(root->end - start))
    start = __ad_tape_grow(root, (long)size + CacheLine);
  start = __builtin_align_up(start, CacheLine);
  tape->end = root->cursor = start + size;
  __ad_unlock_storage();
  return start;
}

HELPER void __ad_tape_fork(struct ADTape *tape, struct ADTape *parent) {
  *tape = (struct ADTape){.root = parent->supplier > 1 ? parent->root : parent,
                          .earlier = SmallestPiece,
                          .supplier = (unsigned long)__ad_tape_supply};
}

/// Hands the deferred frees to the root.
HELPER void __ad_tape_join(struct ADTape *tape) {
  void **oldest = tape->deferred;
  if (!oldest)
    return;
  while (*oldest)
    oldest = (void **)*oldest;
  __ad_lock_storage();
  *oldest = (void *)tape->root->deferred;
  tape->root->deferred = tape->deferred;
  __ad_unlock_storage();
}

//===----------------------------------------------------------------------===//
// Teams
//===----------------------------------------------------------------------===//

struct Ident {
  int reserved, flags, reservedToo, length;
  const char *source;
};
typedef void Body(void *captured, long iteration);

int __kmpc_global_thread_num(const struct Ident *);
void __kmpc_barrier(const struct Ident *, int thread);
void __kmpc_push_num_threads(const struct Ident *, int thread, int count);
void __kmpc_fork_call(const struct Ident *, int count, void *task, ...);
int omp_get_active_level(void);
int omp_get_dynamic(void);
int omp_get_max_active_levels(void);
int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_limit(void);
int omp_get_thread_num(void);
void omp_set_dynamic(int);
void omp_set_max_active_levels(int);

SHARED const char __ad_source[] = ";unknown;unknown;0;0;;";
SHARED const struct Ident __ad_ident = {0, 2, 0, 22, __ad_source};
SHARED const char __ad_small_team[] =
    "error: OpenMP gave a parallel region of a derivative fewer threads than "
    "its tape is laid out for; raise OMP_THREAD_LIMIT, or ask for fewer "
    "threads";

HELPER int __ad_team_size(int requested) {
  if (omp_get_active_level() >= omp_get_max_active_levels())
    return 1;
  int size = requested > 0 ? requested : omp_get_max_threads();
  return size < omp_get_thread_limit() ? size : omp_get_thread_limit();
}

HELPER void __ad_barrier(void) {
  __kmpc_barrier(&__ad_ident, __kmpc_global_thread_num(&__ad_ident));
}

HELPER void __ad_team_member(const int *global, const int *local, Body *body,
                             void *captured, long count, long together) {
  (void)global, (void)local;
  long threads = omp_get_num_threads();
  if (together && threads != count && omp_get_thread_num() == 0)
    __ad_fail(__ad_small_team);
  for (long i = omp_get_thread_num(); i < count; i += threads)
    body(captured, i);
}

/// Runs `count` iterations. If they run `together`, each gets a thread even
/// where OpenMP would give fewer, because the sweeps of a team must agree.
HELPER void __ad_fork(Body *body, void *captured, long count, long together) {
  if (count <= 0)
    return;
  int dynamic = together && omp_get_dynamic();
  int levels = omp_get_max_active_levels();
  int deepens = together && count > 1 && omp_get_active_level() >= levels;
  if (dynamic)
    omp_set_dynamic(0);
  if (deepens)
    omp_set_max_active_levels(omp_get_active_level() + 1);
  __kmpc_push_num_threads(&__ad_ident, __kmpc_global_thread_num(&__ad_ident),
                          (int)count);
  __kmpc_fork_call(&__ad_ident, 4, (void *)__ad_team_member, body, captured,
                   count, together);
  if (deepens)
    omp_set_max_active_levels(levels);
  if (dynamic)
    omp_set_dynamic(1);
}
