#include "inputs.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/wire.h"

enum { FILE_BYTES_MAX = 1 << 20 };

static void unescape(const char *line, struct buffer *out)
{
    for (const char *at = strcmp(line, "%") == 0 ? "" : line; *at; at++) {
        if (*at != '%') {
            buffer_byte(out, (uint8_t)*at);
            continue;
        }
        fuzz_require(strspn(at + 1, "0123456789ABCDEFabcdef") >= 2);
        buffer_byte(out, (uint8_t)strtol((char[]){at[1], at[2], '\0'}, NULL, 16));
        at += 2;
    }
}

static void read_paragraphs(const char *folder, const char *name, struct fuzz_seeds *out)
{
    char *path = mem_printf(FUZZ_FOLDER "/%s/%s.txt", folder, name);
    struct buffer file = {0};
    struct error err;
    fuzz_require_ok(io_read_file(io_system(), path, FILE_BYTES_MAX, &file, &err) ||
                        err.code == ERROR_NOT_FOUND,
                    &err);
    bool is_open = false;
    for (char *rest = buffer_string(&file), *line; (line = strsep(&rest, "\n"));) {
        if (*line == '#')
            continue;
        if (is_open)
            (*line ? seeds_add_part : seeds_finish)(out, (struct bytes){0});
        unescape(line, &out->next);
        is_open = *line;
    }
    fuzz_require(!is_open);
    buffer_free(&file);
    free(path);
}

static void visit_and_free(struct fuzz_seeds *inputs, input_visit *visit, void *context)
{
    for (struct wire wire = wire_make(buffer_bytes(&inputs->all)); wire.left > 0;)
        visit(context, wire_bytes(&wire, wire_le32(&wire)));
    buffer_free(&inputs->all);
}

void inputs_each_seed(const struct fuzz_target *target, input_visit *visit, void *context)
{
    struct fuzz_seeds seeds = {0};
    read_paragraphs("seeds", target->name, &seeds);
    if (target->sow)
        target->sow(&seeds);
    visit_and_free(&seeds, visit, context);
}

void inputs_each_finding(const struct fuzz_target *target, input_visit *visit, void *context)
{
    struct fuzz_seeds findings = {0};
    read_paragraphs("findings", target->name, &findings);
    visit_and_free(&findings, visit, context);
}
