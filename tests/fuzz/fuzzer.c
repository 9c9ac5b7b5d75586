/* fuzzer                                  lists the targets
 * fuzzer TARGET CORPUS [LIBFUZZER'S FLAGS]  puts the seeds into that folder, and fuzzes
 * fuzzer TARGET FILE...                     runs those inputs */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "inputs.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

static void write_seed(void *folder, struct bytes input)
{
    static int count;
    char *path = mem_printf("%s/seed-%d", (const char *)folder, count++);
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(input.data, 1, input.size, file) == input.size && !fclose(file));
    free(path);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    char **words = *argv;
    if (*argc < 3) {
        for (size_t i = 0; fuzz_target_at(i); i++)
            puts(fuzz_target_at(i)->name);
        exit(0);
    }
    target = fuzz_find(words[1]);
    struct stat status;
    if (stat(words[2], &status) == 0 && S_ISDIR(status.st_mode)) {
        inputs_each_seed(target, write_seed, words[2]);
        inputs_each_finding(target, write_seed, words[2]);
    }
    words[1] = words[0];
    *argv += 1;
    *argc -= 1;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(target, bytes_make(data, size));
    return 0;
}
