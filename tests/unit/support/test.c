#include "support/test.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/memory.h"

uint64_t test_random(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

char *test_folder_make(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = mem_printf("%s/tarn-unit-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(folder));
    return folder;
}

void test_folder_remove(char *folder)
{
    struct error err;
    assert_ok(io_remove_tree(io_system(), folder, &err), &err);
    free(folder);
}
