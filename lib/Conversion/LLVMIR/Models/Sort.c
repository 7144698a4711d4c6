// The C library's sorts, as code that can be differentiated.
//
// glibc merges, so ties keep their order; this does the same. Only positions
// are sorted. The elements then move once, and whole.

typedef __SIZE_TYPE__ size_t;
void *malloc(size_t size);
void free(void *memory);
_Noreturn void abort(void);

typedef int Compare(const void *, const void *);
typedef int CompareWith(const void *, const void *, void *);

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

__attribute__((always_inline)) static inline void
sort(char *base, size_t count, size_t size, Compare *compare,
     CompareWith *compareWith, void *context, int hasContext) {
  if (count < 2 || size == 0)
    return;
  size_t *positions = malloc(2 * count * sizeof(size_t));
  char *unsorted = malloc(count * size);
  if (!positions || !unsorted)
    abort();
  size_t from = 0, to = count;
  for (size_t i = 0; i < count; i++)
    positions[i] = i;
  for (size_t run = 1; run < count; run *= 2) {
    for (size_t start = 0; start < count; start += 2 * run) {
      size_t middle = smaller(start + run, count);
      size_t end = smaller(middle + run, count);
      size_t left = start, right = middle;
      for (size_t i = start; i < end; i++) {
        int takeLeft = right == end;
        if (left < middle && right < end) {
          char *a = base + positions[from + left] * size;
          char *b = base + positions[from + right] * size;
          takeLeft =
              (hasContext ? compareWith(a, b, context) : compare(a, b)) <= 0;
        }
        positions[to + i] = positions[from + (takeLeft ? left++ : right++)];
      }
    }
    from = to;
    to = count - from;
  }
  for (size_t i = 0; i < count; i++)
    __builtin_memcpy(unsorted + i * size, base + i * size, size);
  for (size_t i = 0; i < count; i++)
    __builtin_memcpy(base + i * size, unsorted + positions[from + i] * size,
                     size);
  free(unsorted);
  free(positions);
}

void qsort(void *base, size_t count, size_t size, Compare *compare) {
  sort(base, count, size, compare, 0, 0, 0);
}

void qsort_r(void *base, size_t count, size_t size, CompareWith *compare,
             void *context) {
  sort(base, count, size, 0, compare, context, 1);
}

void *bsearch(const void *key, const void *base, size_t count, size_t size,
              Compare *compare) {
  for (size_t low = 0, high = count; low < high;) {
    size_t middle = (low + high) / 2;
    char *element = (char *)base + middle * size;
    int order = compare(key, element);
    if (order == 0)
      return element;
    if (order < 0)
      high = middle;
    else
      low = middle + 1;
  }
  return 0;
}

void *lfind(const void *key, const void *base, const size_t *count, size_t size,
            int (*compare)(const void *, const void *)) {
  for (size_t i = 0; i < *count; ++i)
    if (!compare(key, (const char *)base + i * size))
      return (char *)base + i * size;
  return 0;
}
