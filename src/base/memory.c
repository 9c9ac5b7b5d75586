#include "base/memory.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("tarn: out of memory\nhint: Lower the \"memory\" setting, or give tarn more.\n",
              stderr);
        abort();
    }
    return block;
}

void *mem_alloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

/* Otherwise jansson answers a failed allocation by leaving out a member, or by calling good text
 * malformed. */
__attribute__((constructor)) static void check_json_allocations(void)
{
    json_set_alloc_funcs(mem_alloc, free);
}

void *mem_zalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_aligned(size_t alignment, size_t size)
{
    void *block = NULL;
    return checked(posix_memalign(&block, alignment, size ? size : 1) == 0 ? block : NULL);
}

void *mem_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *mem_copy(const void *data, size_t size)
{
    char *copy = mem_alloc(size + 1);
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *mem_strdup(const char *text)
{
    return mem_copy(text, strlen(text));
}

char *mem_printf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}

void *mem_grow(void *items, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        items = mem_resize(items, count ? count * 2 : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
