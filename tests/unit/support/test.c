#include "support/test.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/memory.h"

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
