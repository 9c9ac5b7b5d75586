#include "node/formats.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "iceberg/json.h"
#include "jobs/backup/audit.h"
#include "journal/survey.h"
#include "stream/salvage.h"

#define RUN_NEWER "Run the newer tarn that wrote this data folder. Nothing was changed."

enum { FORMATS_BYTES_MAX = 64 << 10 };

/* tests/upgrade compares this with docs/formats.md, the source and the archives. */
static const struct {
    const char *key;
    int version;
} formats[] = {
    /* clang-format off */
    {"metastore", 3},
    {"registry", 1},
    {"users", 1},
    {"secret", 1},
    {"owner", 1},
    {"view-reads", 1},
    {"macro", 1},
    {"view-topic", 1},
    {"journal-frame", 1},
    {"journal-index", 1},
    {"journal-entry", 2},
    {"checkpoint", 2},
    {"stream-state", 4},
    {"offloaded-object", 1},
    {"offloaded-list", 1},
    {"roster", 1},
    {"iceberg", 3},
    {"iceberg-view", 1},
    {"deletion-vector", 1},
    {"ledger", 1},
    {"alter", 1},
    {"check", 1},
    {"watermark-mark", 2},
    {"writer-state", 1},
    {"column-notes", 1},
    {"changelog", 1},
    {"tombstones", 1},
    {"difference", 1},
    {"tombstone-gaps", 1},
    {"adopted", 1},
    {"expiry-notice", 1},
    {"publication", 1},
    {"cdc-job", 1},
    {"cdc-progress", 1},
    {"cdc-record", 1},
    {"flow-job", 1},
    {"flow-position", 1},
    {"mirror-job", 1},
    {"mirror-note", 1},
    {"view-state", 1},
    {"job-progress", 1},
    {"route-places", 1},
    {"dead-letter", 1},
    {"erasure-job", 1},
    {"erasure-findings", 1},
    {"redrive", 1},
    {"key-index", 2},
    {"storage-owner", 1},
    {"upload-note", 1},
    {"rewrite", 1},
    {"compacted-name", 8},
    {"label", 1},
    {"backup", 1},
    /* clang-format on */
};

static json_t *list_known(void)
{
    json_t *known = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
        json_set_integer(known, formats[i].key, formats[i].version);
    return known;
}

/* `*out` is NULL if there is no such file. */
static bool read_declared(struct io *io, const char *folder, json_t **out, struct error *err)
{
    struct buffer text = {0};
    char *path = mem_printf("%s/" FORMATS_NAME, folder);
    bool is_read = io_read_file(io, path, FORMATS_BYTES_MAX, &text, err);
    *out = is_read ? json_loadb(buffer_string(&text), text.size, 0, NULL) : NULL;
    bool ok = is_read ? json_is_object(*out) : err->code == ERROR_NOT_FOUND;
    if (is_read && !ok) {
        error_format(err, ERROR_CORRUPT, "\"%s\" is damaged", path);
        error_format_hint(err, "Delete it, unless a newer tarn has run on this folder.");
    }
    free(path);
    buffer_free(&text);
    return ok;
}

static bool check_format(const char *folder, const char *key, int64_t version, int64_t known,
                         struct error *err)
{
    if (known > 0 && version <= known)
        return true;
    if (known > 0)
        error_format(err, ERROR_UNSUPPORTED,
                     "\"%s\" has version %lld of the format \"%s\", and this tarn reads up to %lld",
                     folder, (long long)version, key, (long long)known);
    else
        error_format(err, ERROR_UNSUPPORTED, "\"%s\" has the format \"%s\", which this tarn lacks",
                     folder, key);
    return error_hint(err, RUN_NEWER);
}

bool formats_check(struct io *io, const char *folder, struct error *err)
{
    json_t *known = list_known();
    json_t *declared = NULL;
    bool ok = read_declared(io, folder, &declared, err);
    const char *key;
    const json_t *version;
    json_object_foreach(declared, key, version)
        ok = ok && check_format(folder, key, json_integer_value(version),
                                json_integer_at(known, key, 0), err);
    json_decref(declared);
    json_decref(known);
    return ok;
}

bool formats_check_journal(struct io *io, const char *journal_folder, struct error *err)
{
    struct topic_census census = {0};
    struct survey survey = {.options = {.io = io,
                                        .folder = journal_folder,
                                        .context = &census,
                                        .state = census_take_state,
                                        .entry = census_take_entry}};
    bool ok = journal_survey_open(&survey, err) && journal_survey_list(&survey, NULL, err);
    for (size_t i = 0; ok && i < survey.part_count; i++)
        ok = !survey.parts[i].is_replayed || journal_survey_check(&survey, &survey.parts[i], err) ||
             error_wrap(err, "journal file \"%s\"", survey.parts[i].uri);
    journal_survey_close(&survey);
    topic_census_free(&census);
    return ok || err->code != ERROR_UNSUPPORTED || error_hint(err, RUN_NEWER);
}

bool formats_declare(struct io *io, const char *folder, struct error *err)
{
    json_t *known = list_known();
    json_t *declared = NULL;
    struct buffer text = {0};
    char *path = mem_printf("%s/" FORMATS_NAME, folder);
    char *draft = mem_printf("%s.new", path);
    json_format(known, &text);
    buffer_byte(&text, '\n');
    bool ok =
        read_declared(io, folder, &declared, err) &&
        (json_equal(known, declared) || file_replace(io, path, draft, buffer_bytes(&text), err));
    free(draft);
    free(path);
    buffer_free(&text);
    json_decref(declared);
    json_decref(known);
    return ok;
}
