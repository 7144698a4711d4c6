// Allocators and block operations that are a short step from one with a rule.

typedef __SIZE_TYPE__ size_t;
typedef __WCHAR_TYPE__ wchar_t;
void *memalign(size_t alignment, size_t size);
void *realloc(void *memory, size_t size);
void *memchr(const void *memory, int byte, size_t size);
void *__memcpy_chk(void *to, const void *from, size_t size, size_t room);
void *__memmove_chk(void *to, const void *from, size_t size, size_t room);
int *__errno_location(void);

enum { OutOfMemory = 12, Invalid = 22 };

int posix_memalign(void **result, size_t alignment, size_t size) {
  if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
    return Invalid;
  void *memory = memalign(alignment, size);
  if (!memory)
    return OutOfMemory;
  *result = memory;
  return 0;
}

void *reallocarray(void *memory, size_t count, size_t size) {
  if (size && count > __SIZE_MAX__ / size) {
    *__errno_location() = OutOfMemory;
    return 0;
  }
  return realloc(memory, count * size);
}

void *mempcpy(void *to, const void *from, size_t size) {
  return (char *)__builtin_memcpy(to, from, size) + size;
}

void *__mempcpy(void *to, const void *from, size_t size) {
  return mempcpy(to, from, size);
}

void *__mempcpy_chk(void *to, const void *from, size_t size, size_t room) {
  return (char *)__memcpy_chk(to, from, size, room) + size;
}

void *memccpy(void *to, const void *from, int last, size_t size) {
  const char *found = memchr(from, last, size);
  void *end = mempcpy(to, from, found ? found - (const char *)from + 1 : size);
  return found ? end : 0;
}

wchar_t *wmemcpy(wchar_t *to, const wchar_t *from, size_t count) {
  return __builtin_memcpy(to, from, count * sizeof *to);
}

wchar_t *wmempcpy(wchar_t *to, const wchar_t *from, size_t count) {
  return wmemcpy(to, from, count) + count;
}

wchar_t *wmemmove(wchar_t *to, const wchar_t *from, size_t count) {
  return __builtin_memmove(to, from, count * sizeof *to);
}

wchar_t *wmemset(wchar_t *to, wchar_t value, size_t count) {
  // Only a fill clears the derivatives of floats that were there.
  __builtin_memset(to, 0, count * sizeof *to);
  for (size_t i = 0; value && i < count; ++i)
    to[i] = value;
  return to;
}

wchar_t *__wmemcpy_chk(wchar_t *to, const wchar_t *from, size_t count,
                       size_t room) {
  return __memcpy_chk(to, from, count * sizeof *to, room * sizeof *to);
}

wchar_t *__wmempcpy_chk(wchar_t *to, const wchar_t *from, size_t count,
                        size_t room) {
  return __wmemcpy_chk(to, from, count, room) + count;
}

wchar_t *__wmemmove_chk(wchar_t *to, const wchar_t *from, size_t count,
                        size_t room) {
  return __memmove_chk(to, from, count * sizeof *to, room * sizeof *to);
}

wchar_t *__wmemset_chk(wchar_t *to, wchar_t value, size_t count, size_t room) {
  return wmemset(__wmemmove_chk(to, to, count, room), value, count);
}
