#include "sql/shortcut/basis.h"

#include <strings.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "catalog/keying.h"
#include "sql/tree.h"

struct listing {
    struct buffer text;
    struct basis_names names;
    int64_t id_max; /* for `names` */
};

static void format_whole(const struct field *field, struct listing *out)
{
    size_t start = out->text.size;
    buffer_printf(&out->text, "%d %s ", field->id, field->name);
    if (field->id <= out->id_max) {
        out->names.checksum +=
            checksum_crc32c(0, (struct bytes){out->text.data + start, out->text.size - start});
        out->names.last_id = MAX(out->names.last_id, field->id);
    }
    type_format(field->type, &out->text);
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

static void format_used(const struct field *root, json_t *node, struct listing *out)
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

static void list_used(const struct metadata *source, const struct rollup *view, struct listing *out)
{
    json_t *used = json_pack("[O? O O]", view->filter, view->groups, view->outputs);
    for (size_t i = 0; i < view->aggregate_count; i++)
        json_array_append_new(
            used, json_pack("[O? O?]", view->aggregates[i].argument, view->aggregates[i].filter));
    format_used(&metadata_schema(source)->root, used, out);
    json_decref(used);
}

int64_t basis_of(const struct metadata *source, const struct rollup *view)
{
    struct settings settings;
    struct error ignored;
    if (!settings_read(metadata_properties(source), NULL, &settings, &ignored) ||
        (settings.ttl_ms && !settings_is_keyed(&settings)))
        return BASIS_NONE;
    struct listing listing = {0};
    list_used(source, view, &listing);
    int64_t basis = (int64_t)checksum_crc32c(0, buffer_bytes(&listing.text)) + 1;
    buffer_free(&listing.text);
    return basis;
}

struct basis_names basis_names_of(const struct metadata *source, const struct rollup *view,
                                  int64_t last_id)
{
    struct listing listing = {.id_max = last_id};
    list_used(source, view, &listing);
    buffer_free(&listing.text);
    return listing.names;
}
