/* A backup's list of files. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "jobs/backup/archive.h"
#include "support/test.h"

static char *folder;

static void remove_folder(void)
{
    test_folder_remove(folder);
}

/* Each part is a line. No copy that it names lies outside the backup's folder. */
static bool run_backup(struct fuzz_input *input)
{
    if (!folder) {
        folder = test_folder_make();
        atexit(remove_folder);
    }
    FILE *list = fopen(arena_printf(&input->arena, "%s/" ARCHIVE_LIST_NAME, folder), "w");
    fuzz_require(list);
    while (!input->is_used_up)
        fprintf(list, "%s\n", fuzz_text(input));
    fclose(list);

    struct archive archive;
    struct error err;
    bool ok = backup_open(&archive, folder, &err);
    for (size_t i = 0; ok && i < archive.files.count; i++) {
        const struct archived_file *file = archive.files.entries[i].value;
        const char *path = arena_printf(&input->arena, "/%s/", file->path);
        fuzz_require(!strstr(path, "/../") && !strstr(path, "//"));
        free(archive_choose_path(&archive.origin, file->name));
    }
    backup_close(&archive);
    return ok;
}

FUZZ_TARGET(backup, run_backup, NULL)
