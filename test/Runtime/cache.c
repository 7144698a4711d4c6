// The tape storage that a thread keeps is released on request and when the
// thread ends, also if the derivative was in a library that has been unloaded.
// RUN: %clang -O2 -I%root/include -fpass-plugin=%plugin %s -DLIBRARY -shared -fPIC -lm -o %t.so
// RUN: %clang -O0 -I%root/include -fpass-plugin=%plugin %s -lm -o %t && %t %t.so
// RUN: %clang -O2 -I%root/include -fpass-plugin=%plugin %s -lm -o %t && %t %t.so

#include <ad.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>

enum { STEPS = 1 << 19, TAPE = STEPS * sizeof(double), SLACK = 64 << 10 };

static double iterate(const double *x, size_t steps, void *data) {
  (void)data;
  double y = *x;
  for (size_t i = 0; i < steps * STEPS; ++i)
    y = 2.5 * y * (1 - y);
  return y;
}

static volatile double sink;

#ifdef LIBRARY
#define NAME(name) library_##name
#else
#define NAME(name) name
#endif

void NAME(differentiate)(void) {
  double x = 0.3, gradient;
  ad_gradient(iterate, &x, 1, NULL, &gradient);
  sink = gradient;
}

void NAME(release)(void) { ad_release_cache(); }

#ifndef LIBRARY
static long baseline;

static long held(void) {
  struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd) - baseline;
}

#define EXPECT(condition)                                                      \
  if (!(condition))                                                            \
  exit(printf("line %d: %ld bytes are held\n", __LINE__, held()) != 0)

static void *work(void *unused) {
  differentiate();
  EXPECT(held() >= TAPE);
  return unused;
}

static void *work_and_exit(void *unused) { pthread_exit(work(unused)); }

static void call(void *library, const char *name) {
  ((void (*)(void))dlsym(library, name))();
}

static void *work_in_library(void *path) {
  void *library = dlopen(path, RTLD_NOW);
  EXPECT(library);
  call(library, "library_differentiate");
  EXPECT(held() >= TAPE);
  call(library, "library_release");
  EXPECT(held() < SLACK);
  call(library, "library_differentiate");
  dlclose(library);
  return NULL;
}

static void in_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, function, argument) == 0);
  pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  baseline = held();
  release();
  differentiate();
  long kept = held();
  EXPECT(kept >= TAPE && kept < 3 * TAPE);
  for (int i = 0; i < 5; ++i)
    differentiate();
  EXPECT(held() <= kept);
  release();
  EXPECT(held() < SLACK);
  release();

  for (int i = 0; i < 4; ++i)
    in_thread(i & 1 ? work_and_exit : work, NULL);
  EXPECT(held() < SLACK);
  in_thread(work_in_library, argv[1]);
  EXPECT(held() < SLACK);
  return 0;
}
#endif
