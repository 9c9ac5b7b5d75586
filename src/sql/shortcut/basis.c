#include "sql/shortcut/basis.h"

#include <strings.h>

#include "base/checksum.h"
#include "catalog/keying.h"
#include "sql/tree.h"

static void format_whole(const struct field *field, struct buffer *out)
{
    buffer_printf(out, "%d %s ", field->id, field->name);
    type_format(field->type, out);
    for (size_t i = 0; i < field->child_count; i++)
        format_whole(field->children[i], out);
}

static const struct field *find_member(const struct field *parent, const char *name)
{
    for (size_t i = 0; name && parent->type.id == TYPE_STRUCT && i < parent->child_count; i++)
        if (strcasecmp(parent->children[i]->name, name) == 0)
            return parent->children[i];
    return NULL;
}

static void format_used(const struct field *root, json_t *node, struct buffer *out)
{
    const json_t *names = json_object_get(node, "column_names");
    const struct field *field = root;
    const struct field *member;
    for (size_t i = 0; (member = find_member(field, json_string_value(json_array_get(names, i))));
         i++)
        field = member;
    if (field != root)
        format_whole(field, out);
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        format_used(root, at.child, out);
}

int64_t basis_of(const struct metadata *source, const struct rollup *view)
{
    struct settings settings;
    struct error ignored;
    if (!settings_read(metadata_properties(source), NULL, &settings, &ignored) ||
        (settings.ttl_ms && !settings_is_keyed(&settings)))
        return BASIS_NONE;
    struct buffer text = {0};
    json_t *used = json_pack("[O? O O]", view->filter, view->groups, view->outputs);
    for (size_t i = 0; i < view->aggregate_count; i++)
        json_array_append_new(
            used, json_pack("[O? O?]", view->aggregates[i].argument, view->aggregates[i].filter));
    format_used(&metadata_schema(source)->root, used, &text);
    json_decref(used);
    int64_t basis = (int64_t)checksum_crc32c(0, buffer_bytes(&text)) + 1;
    buffer_free(&text);
    return basis;
}
