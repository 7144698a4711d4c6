// What would lose a derivative in silence is refused, with the way out.
// RUN: not %clangxx -O0 -g -ferror-limit=0 -fpass-plugin=%plugin -c %s -o %t 2>&1 | FileCheck %s
// RUN: not %clangxx -O2 -g -ferror-limit=0 -fpass-plugin=%plugin -c %s -o %t 2>&1 | FileCheck %s
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <string>

double __enzyme_autodiff(void *, ...);

double flip_byte(double *x, int n) {
  for (int i = 0; i < n; i++)
    // CHECK-DAG: :[[@LINE+1]]:{{.*}}error: an active float is copied or changed in pieces
    reinterpret_cast<unsigned char *>(x + i)[7] ^= 0x80;
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i];
  return sum;
}

double rotate_bytes(double *x, int n) {
  double copy[4];
  for (int i = 0; i < 8 * n; i++)
    // CHECK-DAG: :[[@LINE+1]]:{{.*}}error: an active float is copied or changed in pieces
    ((char *)copy)[i] = ((char *)x)[(i + 8) % (8 * n)];
  return copy[n - 1];
}

double pointer_bytes(double *x, int n) {
  double *from[2] = {x, x + 1}, *to[2];
  for (int i = 0; i < 8 * n; i++)
    // CHECK-DAG: error: a pointer to active memory is copied byte by byte
    ((char *)to)[i] = ((char *)from)[(i + 8) % (8 * n)];
  return *to[0];
}

static std::jmp_buf landing;

double jumps(double *x, int n) {
  // CHECK-DAG: :[[@LINE+1]]:{{.*}}error: '{{.*}}setjmp' may return twice
  if (setjmp(landing))
    return x[1];
  if (x[n] > 1)
    std::longjmp(landing, 1);
  return x[0];
}

double high_word(double *x, int n) {
  union {
    double real;
    uint32_t words[2];
  } u = {x[n]};
  u.words[1] = u.words[1] / 3 + 0x2a9f7893;
  // CHECK-DAG: error: mantissa bits of an active float return
  return u.real * 2;
}

double never_read_as_float(double *x, int n) {
  uint64_t bits;
  std::memcpy(&bits, x + n, 8);
  bits = 0x5fe6eb50c7b537a9 - (bits >> 1);
  double guess;
  // CHECK-DAG: error: mantissa bits of an active float return
  std::memcpy(&guess, &bits, 8);
  return guess;
}

double compress(double *x, int n) {
  uintptr_t packed = reinterpret_cast<uintptr_t>(x) >> n;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}}error: the address of active memory is rebuilt
  return *reinterpret_cast<double *>(packed << n);
}

double thrown(double *x, int n) {
  try {
    throw x[n];
    // CHECK-DAG: error: a float is read from a caught exception
  } catch (double value) {
    return value * x[0];
  }
}

double through_string(double *x, int n) {
  double square = x[0] * x[0], back;
  std::string bytes;
  // CHECK-DAG: error: the bytes of an active float are handed to library code
  bytes.append(reinterpret_cast<char *>(&square), n);
  std::memcpy(&back, bytes.data(), sizeof back);
  return back;
}

union Either {
  float narrow[2];
  long double wide;
};

double two_widths(double *x, int n) {
  Either first[4], second[4];
  for (int i = 0; i < n; i++)
    if (x[i] > 0)
      first[i].wide = x[i];
    else
      first[i].narrow[1] = x[i];
  // CHECK-DAG: :[[@LINE+1]]:{{.*}}error: this block of memory holds, in the same bytes
  std::memcpy(second, first, n * sizeof(Either));
  return x[0] > 0 ? second[0].wide : second[0].narrow[1];
}

void requests(double *x, double *dx, int n) {
  __enzyme_autodiff((void *)flip_byte, x, dx, n);
  __enzyme_autodiff((void *)rotate_bytes, x, dx, n);
  __enzyme_autodiff((void *)high_word, x, dx, n);
  __enzyme_autodiff((void *)never_read_as_float, x, dx, n);
  __enzyme_autodiff((void *)pointer_bytes, x, dx, n);
  __enzyme_autodiff((void *)jumps, x, dx, n);
  __enzyme_autodiff((void *)compress, x, dx, n);
  __enzyme_autodiff((void *)thrown, x, dx, n);
  __enzyme_autodiff((void *)through_string, x, dx, n);
  __enzyme_autodiff((void *)two_widths, x, dx, n);
}
