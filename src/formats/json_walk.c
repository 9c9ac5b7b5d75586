#include "formats/json_walk.h"

void json_walk_start(struct json_walk *walk, struct bytes text)
{
    /* Any other value is inside an object, whose brace then bounds the scan. */
    walk->scan = (struct json_scan){.end = text.data + text.size + (text.data[0] != '{')};
    walk->at = text.data;
}

void json_walk_free(struct json_walk *walk)
{
    buffer_free(&walk->name);
    buffer_free(&walk->value);
}

static bool fail(struct json_walk *walk, const uint8_t *at)
{
    walk->at = json_fail(&walk->scan, at, JSON_FAULT_SYNTAX);
    return false;
}

static bool step(struct json_walk *walk, size_t index, uint8_t closer)
{
    TRY(walk->at);
    if (walk->at == walk->scan.end)
        return fail(walk, walk->at);
    walk->scan.depth += index == 0;
    const uint8_t *at = json_skip_space(walk->at + (index == 0));
    if (*at == closer) {
        walk->at = at + 1;
        walk->scan.depth--;
        return false;
    }
    if (index > 0 && *at != ',')
        return fail(walk, at);
    walk->at = index > 0 ? json_skip_space(at + 1) : at;
    return true;
}

bool json_walk_member(struct json_walk *walk, size_t index, struct json_token *name)
{
    TRY(step(walk, index, '}'));
    walk->at = json_read_name(&walk->scan, walk->at, &walk->name, name);
    return walk->at != NULL;
}

bool json_walk_element(struct json_walk *walk, size_t index)
{
    return step(walk, index, ']');
}

bool json_walk_value(struct json_walk *walk, struct json_token *out)
{
    walk->at = json_read(&walk->scan, walk->at, &walk->value, out);
    return walk->at != NULL;
}

bool json_walk_end(struct json_walk *walk)
{
    return walk->at && (walk->at == walk->scan.end || fail(walk, walk->at));
}
