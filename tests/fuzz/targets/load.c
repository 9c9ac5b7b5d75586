/* How `tarn load` finds the encoding, the format, the dialect and the types of a file. */
#include "cli/load/format.h"
#include "stand_ins.h"
#include "targets/disk.h"

static bool choose_format(struct input *file, struct plan *plan, struct error *err)
{
    struct reader reader;
    bool ok = reader_open(&reader, &file->source, err);
    bool is_json = ok && (plan->options.records || json_is_likely(reader_window(&reader)));
    file->format = is_json ? &format_json : &format_csv;
    reader_close(&reader);
    return ok;
}

static void check_lines(struct bytes lines)
{
    while (lines.size > 0) {
        const uint8_t *end = memchr(lines.data, '\n', lines.size);
        fuzz_require(end);
        size_t size = (size_t)(end - lines.data);
        fuzz_require(fuzz_is_json(bytes_make(lines.data, size)));
        lines = bytes_make(end + 1, lines.size - size - 1);
    }
}

/* The file, the table's columns, and --records. A CSV file's rows become JSON, and no file that has
 * passed its survey fails afterwards. */
static bool run_load(struct fuzz_input *input)
{
    const char *path = memory_file(fuzz_bytes(input));
    struct input file = {0};
    struct plan plan;
    struct schema *columns = NULL;
    struct error err;
    plan_init(&plan);
    if (schema_parse(fuzz_text(input), &columns, &err)) {
        schema_free(plan.table);
        plan.table = columns;
    }
    const char *records = fuzz_text(input);
    plan.options = (struct load_options){.records = *records ? records : NULL,
                                         .separator = CHARACTER_UNKNOWN,
                                         .quote = CHARACTER_UNKNOWN,
                                         .skip_lines = -1,
                                         .header = HEADER_UNKNOWN,
                                         .date_order = ORDER_UNKNOWN,
                                         .decimal_mark = MARK_UNKNOWN,
                                         .day_numbers = DAYS_EXCEL};
    bool ok = source_open(&file.source, path, &plan, &err) && !file.source.is_parquet &&
              choose_format(&file, &plan, &err) && file.format->survey(&file, &plan, &err) &&
              (!file.format->settle || file.format->settle(&file, &plan, &err));
    if (ok)
        fuzz_require_ok(file.format->send(&file, &plan, NULL, &err), &err);
    if (ok && file.format == &format_csv)
        check_lines(buffer_bytes(&stand_in_lines));
    if (file.layout && file.format->release)
        file.format->release(&file);
    source_close(&file.source);
    plan_free(&plan);
    buffer_free(&stand_in_lines);
    return ok;
}

FUZZ_TARGET(load, run_load, NULL)
