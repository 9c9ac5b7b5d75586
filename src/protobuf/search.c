/* Finding a message in a set, and the files that it needs. */
#include <stdlib.h>

#include "base/nearest.h"
#include "protobuf/descriptor.h"
#include "protobuf/numbers.h"

static const struct protobuf_message *find_under(const struct protobuf_message *parent,
                                                 struct nearest *nearest)
{
    const struct protobuf_message *found = NULL;
    for (size_t i = 0; !found && i < parent->nested_count; i++) {
        const struct protobuf_message *message = &parent->nested[i];
        if (message->is_map_entry)
            continue;
        nearest_offer(nearest, message->name);
        found = strcmp(message->name, nearest->typed) == 0 ? message : find_under(message, nearest);
    }
    return found;
}

bool protobuf_set_find(const struct protobuf_set *set, const char *name,
                       const struct protobuf_message **out, struct error *err)
{
    const struct protobuf_message *last = &set->files[set->file_count - 1];
    struct nearest nearest = {.typed = name + (name[0] == '.')};
    *out = !*name && last->nested_count == 1 ? last->nested : NULL;
    for (size_t i = set->file_count; !*out && *name && i-- > 0;)
        *out = find_under(&set->files[i], &nearest);
    if (*out)
        return true;
    if (*name)
        error_format(err, ERROR_INVALID, "the descriptors have no message \"%.200s\"", name);
    else
        error_format(err, ERROR_INVALID, "the descriptors' last file has %zu messages",
                     last->nested_count);
    const char *example =
        last->nested && last->nested_count ? last->nested->name : "package.Message";
    return error_hint(err, "Give a message's full name, such as %.180s.",
                      nearest_is_close(&nearest) ? nearest.best : example);
}

/* The files that are needed, in the order in which they were found. */
struct needs {
    const struct protobuf_set *set;
    bool *is_needed;
    size_t *found;
    size_t count;
};

static void need_file_of(struct needs *needs, const struct protobuf_message *message)
{
    while (message->parent)
        message = message->parent;
    size_t index = (size_t)(message - needs->set->files);
    if (!needs->is_needed[index])
        needs->found[needs->count++] = index;
    needs->is_needed[index] = true;
}

static void need_types(struct needs *needs, const struct protobuf_message *message)
{
    for (size_t i = 0; i < message->field_count; i++) {
        const struct protobuf_field *field = &message->fields[i];
        if (field->message || field->enumeration)
            need_file_of(needs, field->message ? field->message : field->enumeration->parent);
    }
    for (size_t i = 0; i < message->nested_count; i++)
        need_types(needs, &message->nested[i]);
}

static void put_file(struct bytes file, struct buffer *out)
{
    size_t start = protobuf_open(out, SET_FILE);
    struct wire wire = wire_make(file);
    for (struct protobuf_item item; protobuf_next(&wire, &item);)
        if (item.number != FILE_SOURCE_INFO && item.number != FILE_SERVICE)
            protobuf_put(out, item.number, item.type, item.value);
    protobuf_close(out, start);
}

void protobuf_set_trim(struct bytes bytes, const struct protobuf_set *set,
                       const struct protobuf_message *message, struct buffer *out)
{
    struct needs needs = {set, mem_zalloc(set->file_count, sizeof(bool)),
                          mem_zalloc(set->file_count, sizeof(size_t)), 0};
    need_file_of(&needs, message);
    for (size_t i = 0; i < needs.count; i++)
        need_types(&needs, &set->files[needs.found[i]]);
    struct wire wire = wire_make(bytes);
    size_t index = 0;
    for (struct protobuf_item item; protobuf_next(&wire, &item);)
        if (item.number == SET_FILE && item.type == WIRE_SIZED && needs.is_needed[index++])
            put_file(item.value.bytes, out);
    free(needs.is_needed);
    free(needs.found);
}
