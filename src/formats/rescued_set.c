#include "formats/rescued_set.h"

#include <stdlib.h>

#include "columns/schema.h"

/* A path with many dots has many readings. */
enum { SPLITS_MAX = 256 };

struct respelling {
    rescued_find *find;
    void *context;
    struct buffer *out;
    unsigned splits_left;
};

void rescued_set_clear(struct rescued_set *set)
{
    if (set->count == 0)
        return;
    set->count = 0;
    map_free(&set->by_path, NULL);
    arena_free(&set->arena);
}

void rescued_set_free(struct rescued_set *set)
{
    rescued_set_clear(set);
    free(set->values);
    buffer_free(&set->text);
    buffer_free(&set->path);
    json_walk_free(&set->walk);
}

static struct bytes keep(struct rescued_set *set, struct bytes text)
{
    return bytes_make(arena_copy(&set->arena, text.data, text.size), text.size);
}

static struct bytes after(struct bytes text, size_t size)
{
    return bytes_make(text.data + size, text.size - size);
}

/* Appends `rest`, which follows the path of `parent`, with today's names. False, with nothing
 * appended, unless it starts with a step into `parent`. */
static bool respell(struct respelling *job, const struct field *parent, struct bytes rest)
{
    if (rest.size == 0)
        return true;
    bool is_list = parent->type.id == TYPE_LIST;
    size_t lead = parent->parent != NULL;
    size_t start = job->out->size;
    TRY(type_is_nested(parent->type) && (!lead || rest.data[0] == (is_list ? '[' : '.')));
    /* Names and keys may hold dots and brackets, so each is tried as the step's end. */
    for (size_t end = lead + 1; end <= rest.size && job->splits_left > 0; end++) {
        if (end < rest.size && rest.data[end] != '.' && rest.data[end] != '[')
            continue;
        job->splits_left--;
        struct bytes name = bytes_make(rest.data + lead, end - lead);
        bool is_struct = parent->type.id == TYPE_STRUCT;
        const struct field *child = is_struct ? job->find(job->context, parent, name)
                                              : parent->children[parent->child_count - 1];
        if (!child)
            continue;
        name = is_struct ? bytes_of(child->name) : name;
        buffer_append(job->out, rest.data, lead);
        buffer_append(job->out, name.data, name.size);
        if (respell(job, child, after(rest, end)))
            return true;
        job->out->size = start;
    }
    buffer_append(job->out, rest.data, rest.size);
    return true;
}

static void add_value(struct rescued_set *set, struct bytes name, struct bytes path,
                      struct bytes value)
{
    *ARRAY_PUSH(set->values, set->count) = (struct rescued_value){
        .name = keep(set, name), .path = keep(set, path), .value = keep(set, value)};
    map_put(&set->by_path, path,
            memcpy(arena_alloc(&set->arena, 1, sizeof(size_t)), &set->count, sizeof(size_t)));
}

static bool is_object(struct rescued_set *set, struct bytes *text)
{
    struct json_token token;
    TRY(json_object_text(buffer_bytes(&set->text), text));
    json_walk_start(&set->walk, *text);
    for (size_t i = 0; json_walk_member(&set->walk, i, &token); i++)
        TRY(json_walk_value(&set->walk, &token));
    return json_walk_end(&set->walk);
}

void rescued_set_add(struct rescued_set *set, struct bytes object, const struct field *root,
                     rescued_find *find, void *context)
{
    struct bytes text;
    set->text.size = set->path.size = 0;
    buffer_reserve(&set->text, 1);
    buffer_append(&set->text, object.data, object.size);
    if (!is_object(set, &text)) {
        buffer_json_string(&set->path, object);
        add_value(set, bytes_of(COLUMN_RESCUED), bytes_of(COLUMN_RESCUED),
                  buffer_bytes(&set->path));
        return;
    }
    struct json_token name;
    struct json_token value;
    json_walk_start(&set->walk, text);
    for (size_t i = 0;
         json_walk_member(&set->walk, i, &name) && json_walk_value(&set->walk, &value); i++) {
        set->path.size = 0;
        if (!root ||
            !respell(&(struct respelling){find, context, &set->path, SPLITS_MAX}, root, name.text))
            buffer_append(&set->path, name.text.data, name.text.size);
        add_value(set, name.text, buffer_bytes(&set->path), value.source);
    }
}

struct rescued_value *rescued_set_find(struct rescued_set *set, struct bytes path)
{
    const size_t *number = set->count ? map_get(&set->by_path, path) : NULL;
    return number && !set->values[*number - 1].is_taken ? &set->values[*number - 1] : NULL;
}

void rescued_set_format(struct rescued_set *set, struct buffer *out)
{
    struct map used = {0};
    for (size_t i = 0; i < set->count; i++) {
        if (set->values[i].is_taken)
            continue;
        buffer_byte(out, used.count ? ',' : '{');
        struct bytes name = set->values[i].name;
        /* As for a record, a path that is there already is quoted. */
        for (size_t tries = 1; map_put(&used, name, set); tries++) {
            set->path.size = 0;
            buffer_json_string(&set->path, set->values[i].name);
            if (tries > 1)
                buffer_printf(&set->path, "#%zu", i + tries);
            name = buffer_bytes(&set->path);
        }
        buffer_json_string(out, name);
        buffer_byte(out, ':');
        buffer_append(out, set->values[i].value.data, set->values[i].value.size);
    }
    if (used.count)
        buffer_byte(out, '}');
    map_free(&used, NULL);
}
