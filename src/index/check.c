#include "index/check.h"

#include <stdlib.h>

#include "base/memory.h"
#include "index/cursor.h"
#include "index/version.h"

static bool check_row(const struct index_run *run, uint64_t locator, struct buffer *record,
                      struct error *err)
{
    size_t number = locator_part(locator);
    if (number >= run->row_part_count || !run->rows[number].part)
        return part_damaged(run->keys, err);
    struct part *part = run->rows[number].part;
    size_t span = locator_span(locator);
    struct bytes row;
    TRY(part_read(part, PART_CACHED, locator_offset(locator), buffer_reserve(record, span), span,
                  err));
    return record_row(record->data, span, &row) || part_damaged(part, err);
}

/* Each run alone, so that superseded entries are read too. */
static bool check_run(struct index_run *run, struct error *err)
{
    struct cursor cursor = {0};
    struct buffer record = {0};
    bool ok = cursor_start(&cursor, &run, 1, NULL, SLICE_ENTRIES, err);
    while (ok && cursor.count > 0) {
        uint8_t entry[ENTRY_BYTES];
        size_t ignored = 0;
        ok = cursor_next(&cursor, entry, &ignored, err) &&
             (entry_locator(entry) == 0 || check_row(run, entry_locator(entry), &record, err));
    }
    buffer_free(&record);
    cursor_free(&cursor);
    return ok;
}

bool index_check(struct io *io, const char *folder, const char *tag, struct buffer *state,
                 struct error *err)
{
    struct index_budget budget = {0};
    struct home home = {
        .io = io, .folder = mem_strdup(folder), .keeps_files = true, .budget = &budget};
    struct version version;
    bool ok = version_load(&home, tag, &version, state, err);
    for (size_t i = 0; ok && i < version.list.count; i++)
        ok = check_run(version.list.runs[i], err);
    run_list_free(&version.list);
    free(home.folder);
    return ok;
}
