#include "columns/schema.h"

#include <assert.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/memory.h"

struct schema *schema_new(void)
{
    struct schema *schema = mem_zalloc(1, sizeof *schema);
    schema->root = (struct field){.name = mem_strdup(""), .type.id = TYPE_STRUCT, .required = true};
    return schema;
}

static void field_clear(struct field *field)
{
    for (size_t i = 0; i < field->child_count; i++) {
        field_clear(field->children[i]);
        free(field->children[i]);
    }
    free(field->children);
    free(field->name);
    free(field->doc);
}

void schema_free(struct schema *schema)
{
    if (schema)
        field_clear(&schema->root);
    free(schema);
}

static void attach(struct field *parent, size_t index, struct field *field)
{
    assert(index <= parent->child_count);
    parent->children = mem_grow(parent->children, parent->child_count, sizeof(struct field *));
    memmove(parent->children + index + 1, parent->children + index,
            (parent->child_count - index) * sizeof(struct field *));
    parent->children[index] = field;
    parent->child_count++;
    field->parent = parent;
}

/* Takes new ids from `last_id`, or keeps the source's if that is NULL. */
static struct field *field_copy(const struct field *source, int32_t *last_id)
{
    struct field *field = mem_alloc(sizeof *field);
    *field = (struct field){
        .id = last_id ? ++*last_id : source->id,
        .name = mem_strdup(source->name),
        .doc = source->doc ? mem_strdup(source->doc) : NULL,
        .type = source->type,
        .required = source->required,
        .is_key = source->is_key,
    };
    for (size_t i = 0; i < source->child_count; i++)
        attach(field, i, field_copy(source->children[i], last_id));
    return field;
}

struct schema *schema_copy(const struct schema *schema)
{
    struct schema *copy = schema_new();
    copy->last_field_id = schema->last_field_id;
    for (size_t i = 0; i < schema->root.child_count; i++)
        attach(&copy->root, i, field_copy(schema->root.children[i], NULL));
    return copy;
}

static bool field_equal(const struct field *a, const struct field *b)
{
    if (a->id != b->id || a->required != b->required || a->is_key != b->is_key ||
        a->child_count != b->child_count || !type_equal(a->type, b->type) ||
        strcmp(a->name, b->name) != 0)
        return false;
    for (size_t i = 0; i < a->child_count; i++)
        if (!field_equal(a->children[i], b->children[i]))
            return false;
    return true;
}

bool schema_equal(const struct schema *a, const struct schema *b)
{
    return field_equal(&a->root, &b->root);
}

struct field *schema_add(struct schema *schema, struct field *parent, size_t index,
                         struct bytes name, struct type type)
{
    struct field *field = mem_alloc(sizeof *field);
    *field = (struct field){
        .id = ++schema->last_field_id, .name = mem_copy(name.data, name.size), .type = type};
    attach(parent, index, field);
    return field;
}

struct field *schema_add_copy(struct schema *schema, struct field *parent, size_t index,
                              const struct field *source)
{
    struct field *field = field_copy(source, &schema->last_field_id);
    attach(parent, index, field);
    return field;
}

void schema_remove(struct field *field)
{
    struct field *parent = field->parent;
    size_t index = 0;
    while (parent->children[index] != field)
        index++;
    parent->child_count--;
    memmove(parent->children + index, parent->children + index + 1,
            (parent->child_count - index) * sizeof(struct field *));
    field_clear(field);
    free(field);
}

static struct field *find_id(const struct field *parent, int32_t id)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct field *child = parent->children[i];
        struct field *found = child->id == id ? child : find_id(child, id);
        if (found)
            return found;
    }
    return NULL;
}

struct field *schema_find_id(const struct schema *schema, int32_t id)
{
    return find_id(&schema->root, id);
}

/* Appends the fold of the code point that starts `text`, and returns the bytes that it took. */
static size_t fold_code_point(struct bytes text, struct buffer *out)
{
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t size = utf8proc_iterate(text.data, (utf8proc_ssize_t)text.size, &point);
    if (size < 0) {
        buffer_byte(out, text.data[0]);
        return 1;
    }
    utf8proc_int32_t folded[4]; /* Unicode's longest fold has three. */
    utf8proc_ssize_t count =
        utf8proc_decompose_char(point, folded, ARRAY_COUNT(folded), UTF8PROC_CASEFOLD, NULL);
    assert(count > 0 && count <= (utf8proc_ssize_t)ARRAY_COUNT(folded));
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        uint8_t *at = buffer_reserve(out, 4);
        out->size += (size_t)utf8proc_encode_char(folded[i], at);
    }
    return (size_t)size;
}

void name_fold(struct bytes name, struct buffer *out)
{
    for (size_t at = 0; at < name.size;) {
        uint8_t byte = name.data[at];
        if (byte < 0x80) {
            buffer_byte(out, byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte);
            at++;
        } else {
            at += fold_code_point(bytes_make(name.data + at, name.size - at), out);
        }
    }
}

bool name_is_own(struct bytes folded_path)
{
    return bytes_equal(folded_path, bytes_of(COLUMN_RAW)) ||
           bytes_equal(folded_path, bytes_of(COLUMN_RESCUED)) ||
           bytes_equal(folded_path, bytes_of(COLUMN_KAFKA)) ||
           (folded_path.size > strlen(COLUMN_KAFKA) &&
            memcmp(folded_path.data, COLUMN_KAFKA ".", strlen(COLUMN_KAFKA) + 1) == 0);
}

bool name_is_lineage(struct bytes folded_path)
{
    return bytes_equal(folded_path, bytes_of(COLUMN_ROW_ID)) ||
           bytes_equal(folded_path, bytes_of(COLUMN_LAST_UPDATED));
}

/* A name, or with `descend` a dotted path, to look for. With `scratch`, it is folded. */
struct search {
    struct bytes text;
    bool descend;
    struct buffer *scratch;
};

/* Names may hold dots, so each child whose name starts the path is tried. */
static struct field *search_children(const struct field *parent, struct search search)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct field *child = parent->children[i];
        struct bytes name = bytes_of(child->name);
        if (search.scratch) {
            search.scratch->size = 0;
            name_fold(name, search.scratch);
            name = buffer_bytes(search.scratch);
        }
        if (bytes_equal(name, search.text))
            return child;
        if (!search.descend || name.size >= search.text.size ||
            search.text.data[name.size] != '.' ||
            !bytes_equal(name, bytes_make(search.text.data, name.size)))
            continue;
        struct search rest = search;
        rest.text = bytes_make(search.text.data + name.size + 1, search.text.size - name.size - 1);
        struct field *found = search_children(child, rest);
        if (found)
            return found;
    }
    return NULL;
}

static struct field *find_name(const struct field *parent, struct bytes text, bool descend)
{
    struct field *found = search_children(parent, (struct search){text, descend, NULL});
    if (found)
        return found;
    struct buffer folded = {0};
    struct buffer scratch = {0};
    name_fold(text, &folded);
    found = search_children(parent, (struct search){buffer_bytes(&folded), descend, &scratch});
    buffer_free(&folded);
    buffer_free(&scratch);
    return found;
}

struct field *schema_find_path(const struct schema *schema, const char *dotted_path)
{
    return find_name(&schema->root, bytes_of(dotted_path), true);
}

struct field *field_find_child(const struct field *parent, struct bytes name)
{
    return find_name(parent, name, false);
}

void field_format_path(const struct field *field, struct buffer *out)
{
    if (field->parent && field->parent->parent) {
        field_format_path(field->parent, out);
        buffer_byte(out, '.');
    }
    buffer_text(out, field->name);
}

size_t field_count_leaves(const struct field *field)
{
    size_t count = !type_is_nested(field->type);
    for (size_t i = 0; i < field->child_count; i++)
        count += field_count_leaves(field->children[i]);
    return count;
}
