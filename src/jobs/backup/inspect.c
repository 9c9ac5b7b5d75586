#include "jobs/backup/inspect.h"

#include <stdlib.h>

#include "base/memory.h"

static bool is_fatal(const struct audit *audit, const struct error *err)
{
    return err->code == ERROR_UNAVAILABLE || err->code == ERROR_PROTOCOL ||
           err->code == ERROR_FULL || (audit->keeper && audit->keeper->failure.code);
}

static const char *state_of(enum error_code code)
{
    if (code == ERROR_NOT_FOUND)
        return "missing";
    return code == ERROR_CORRUPT || code == ERROR_INVALID ? "damaged" : "unreadable";
}

bool inspect_note(struct audit *audit, const char *uri, const char *remedy, struct error *err)
{
    TRY(!is_fatal(audit, err));
    const char *state = state_of(err->code);
    if (strcmp(state, "unreadable") == 0 && *err->hint)
        remedy = err->hint;
    json_array_append_new(
        audit->findings,
        json_pack("{s:s, s:s, s:s*, s:s, s:s}", "file",
                  store_is_remote(uri) || !*store_name(uri) ? uri : store_name(uri), "state", state,
                  "owner", audit->owner, "problem", err->message, "remedy", remedy));
    audit->trouble_count++;
    return true;
}

static bool examine(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct keeper *keeper = audit->keeper;
    struct source *source = audit->lens.source;
    const char *name = store_name(file->uri);
    struct wanted_file wanted = {name, file->size_bytes, file->nature,
                                 file->part && !file->is_optional};
    bool is_new = true;
    struct s3_stat stat;
    TRY(*name || store_check(audit->lens.store, file->uri, err));
    TRY(!keeper || keeper->fetch(keeper, &wanted, &is_new, err));
    TRY(source_stat(source, name, &stat, err));
    if (file->nature != FILE_SEGMENT && file->size_bytes && file->size_bytes != stat.size)
        return error_set(err, ERROR_CORRUPT, "it has %llu bytes, and should have %llu",
                         (unsigned long long)stat.size, (unsigned long long)file->size_bytes);
    TRY(!file->check || !(is_new || file->nature == FILE_NAMING) || file->check(audit, file, err));
    audit->counts.files++;
    audit->counts.bytes += (int64_t)stat.size;
    if (audit->progress)
        audit->progress(&audit->counts);
    return true;
}

static bool inspect_once(struct audit *audit, const struct inspection *file, struct bytes key,
                         struct error *err)
{
    size_t trouble_before = audit->trouble_count;
    if (!examine(audit, file, err)) {
        if (audit->keeper)
            audit->keeper->discard(audit->keeper, store_name(file->uri));
        /* A backup does without an optional file that is damaged, too. */
        bool is_forgiven = file->is_optional && !is_fatal(audit, err) &&
                           (err->code == ERROR_NOT_FOUND || audit->keeper);
        TRY(is_forgiven || inspect_note(audit, file->uri, file->remedy, err));
    }
    bool is_sound = audit->trouble_count == trouble_before;
    /* A keeper must hear of a segment in each round. */
    if (!is_sound || !audit->keeper || file->nature != FILE_SEGMENT)
        map_put(is_sound ? &audit->sound : &audit->troubled, key, audit);
    return true;
}

bool inspect(struct audit *audit, const struct inspection *file, struct error *err)
{
    char *key = mem_printf("%s %s", file->part ? file->part : "", file->uri);
    bool ok = true;
    if (map_get(&audit->troubled, bytes_of(key)))
        audit->trouble_count++;
    else if (!map_get(&audit->sound, bytes_of(key)))
        ok = inspect_once(audit, file, bytes_of(key), err);
    free(key);
    return ok;
}
