#include "sql/shortcut/basis.h"

#include "base/checksum.h"
#include "catalog/keying.h"
#include "sql/text.h"

static void format_named(const struct field *parent, const char *sql, struct buffer *out)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        bool is_named = text_find_word(sql, field->name) || strchr(field->name, '"');
        if (parent->type.id == TYPE_STRUCT && !is_named)
            continue;
        buffer_printf(out, "%d %s ", field->id, field->name);
        type_format(field->type, out);
        format_named(field, sql, out);
    }
}

int64_t basis_of(const struct metadata *source, const char *sql)
{
    struct settings settings;
    struct error ignored;
    if (!settings_read(metadata_properties(source), NULL, &settings, &ignored) ||
        (settings.ttl_ms && !settings_is_keyed(&settings)))
        return BASIS_NONE;
    struct buffer text = {0};
    format_named(&metadata_schema(source)->root, sql, &text);
    int64_t basis = (int64_t)checksum_crc32c(0, buffer_bytes(&text)) + 1;
    buffer_free(&text);
    return basis;
}
