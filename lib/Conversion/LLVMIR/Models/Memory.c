// Allocators that are a short step from one that has a rule.

typedef __SIZE_TYPE__ size_t;
void *memalign(size_t alignment, size_t size);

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
