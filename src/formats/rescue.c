#include "formats/rescue.h"

#include <stdlib.h>

/* Paths repeat their prefixes, so a small record could ask for far more than its own size. */
enum { ROOM_BYTES = 8 << 20 };

struct step {
    struct bytes name; /* NULL for an element */
    size_t index;
    struct step *next;
};

/* The rescues that one member of an object made. */
struct span {
    size_t first;
    size_t end;
};

void rescues_reset(struct rescues *rescues)
{
    free(rescues->items);
    map_free(&rescues->members, NULL);
    arena_free(&rescues->arena);
    *rescues = (struct rescues){.key = rescues->key};
}

void rescues_free(struct rescues *rescues)
{
    rescues_reset(rescues);
    buffer_free(&rescues->key);
}

static bool take_room(struct rescues *rescues, size_t bytes)
{
    rescues->overflowed |= bytes > rescues->room_bytes;
    if (!rescues->overflowed)
        rescues->room_bytes -= bytes;
    return !rescues->overflowed;
}

void rescues_add(struct rescues *rescues, const struct field *field, bool has_column,
                 struct bytes source)
{
    if (rescues->count == 0)
        rescues->room_bytes = ROOM_BYTES;
    if (take_room(rescues, sizeof(struct rescue)))
        *ARRAY_PUSH(rescues->items, rescues->count) =
            (struct rescue){.source = source, .field = field, .has_column = has_column};
}

static void prepend(struct rescues *rescues, size_t first, struct step step)
{
    if (!take_room(rescues, (rescues->count - first) * (sizeof step + step.name.size)))
        return;
    for (size_t i = first; i < rescues->count; i++) {
        struct step *copy = arena_alloc(&rescues->arena, 1, sizeof *copy);
        *copy = step;
        copy->next = rescues->items[i].path;
        rescues->items[i].path = copy;
    }
}

void rescues_leave_member(struct rescues *rescues, size_t first, const uint8_t *object,
                          struct bytes name, bool ignore_case)
{
    if (rescues->overflowed)
        return;
    rescues->key.size = 0;
    buffer_append(&rescues->key, &object, sizeof object);
    if (ignore_case)
        name_fold(name, &rescues->key);
    else
        buffer_append(&rescues->key, name.data, name.size);

    const struct span *earlier = map_remove(&rescues->members, buffer_bytes(&rescues->key));
    for (size_t i = earlier ? earlier->first : 0; earlier && i < earlier->end; i++)
        rescues->items[i].superseded = true;
    if (first == rescues->count)
        return;

    struct span *span = arena_alloc(&rescues->arena, 1, sizeof *span);
    *span = (struct span){first, rescues->count};
    map_put(&rescues->members, buffer_bytes(&rescues->key), span);
    name = bytes_make(arena_copy(&rescues->arena, name.data, name.size), name.size);
    prepend(rescues, first, (struct step){.name = name});
}

void rescues_leave_element(struct rescues *rescues, size_t first, size_t index)
{
    prepend(rescues, first, (struct step){.index = index});
}

/* A quoted path tells `"a.b"` from `"a"."b"`, for the record that rescues both. */
static void format_path(const struct step *path, bool quoted, struct buffer *out)
{
    out->size = 0;
    for (const struct step *step = path; step; step = step->next) {
        if (!step->name.data) {
            buffer_printf(out, "[%zu]", step->index);
            continue;
        }
        if (step != path)
            buffer_byte(out, '.');
        if (quoted)
            buffer_json_string(out, step->name);
        else
            buffer_append(out, step->name.data, step->name.size);
    }
}

size_t rescues_format(struct rescues *rescues, struct buffer *out)
{
    struct map taken = {0};
    struct buffer *path = &rescues->key;
    size_t count = 0;
    buffer_byte(out, '{');
    for (size_t i = 0; i < rescues->count; i++) {
        struct rescue *rescue = &rescues->items[i];
        if (rescue->superseded)
            continue;
        format_path(rescue->path, false, path);
        if (map_put(&taken, buffer_bytes(path), rescue))
            format_path(rescue->path, true, path);
        if (count++)
            buffer_byte(out, ',');
        buffer_json_string(out, buffer_bytes(path));
        buffer_byte(out, ':');
        buffer_append(out, rescue->source.data, rescue->source.size);
    }
    buffer_byte(out, '}');
    map_free(&taken, NULL);
    return count;
}
