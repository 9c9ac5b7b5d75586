#include "jobs/erase/mention.h"

#include <ctype.h>
#include <strings.h>

#include "sql/tree.h"

enum { TELLING_BYTES_MIN = 6, GAP_BYTES_MAX = 8 };
enum verdict { ABSENT, PRESENT, UNTOLD };

struct search {
    struct bytes text;
    bool needs_name;
};

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte >= 0x80;
}

/* Quotes, a colon and the like may stand between the two. */
static bool follows_name(struct bytes text, size_t at, const char *name)
{
    size_t size = strlen(name);
    for (size_t gap = 0; at > 0 && gap < GAP_BYTES_MAX && !is_in_word(text.data[at - 1]); gap++)
        if (text.data[--at] == '-')
            return false;
    return at >= size && strncasecmp((const char *)text.data + at - size, name, size) == 0 &&
           (at == size || !is_in_word(text.data[at - size - 1]));
}

/* "ann@example.org" is not in "jo.ann@example.org", nor 7 in "7.5". */
static bool goes_on(struct bytes text, size_t at, int step)
{
    size_t beyond = at + (size_t)step;
    return at < text.size &&
           (is_in_word(text.data[at]) || (text.data[at] && strchr(".-+@", text.data[at]) &&
                                          beyond < text.size && is_in_word(text.data[beyond])));
}

static bool has_word(struct bytes text, const char *word, const char *name)
{
    size_t size = strlen(word);
    for (size_t at = 0; size > 0 && at + size <= text.size; at++) {
        const uint8_t *found = memmem(text.data + at, text.size - at, word, size);
        TRY(found);
        at = (size_t)(found - text.data);
        if (!goes_on(text, at - 1, -1) && !goes_on(text, at + size, 1) &&
            (!name || follows_name(text, at, name)))
            return true;
    }
    return false;
}

static enum verdict find_constant(const struct search *search, const json_t *column,
                                  const json_t *constant)
{
    if (tree_is(constant, "class", "CAST"))
        constant = json_object_get(constant, "child");
    const json_t *value = json_object_get(json_object_get(constant, "value"), "value");
    const char *word = json_is_string(value) ? json_string_value(value) : tree_number(value);
    const json_t *path = json_object_get(column, "column_names");
    const char *name = json_string_value(json_array_get(path, json_array_size(path) - 1));
    if (!word || !name || !tree_is(constant, "class", "CONSTANT"))
        return UNTOLD;
    bool is_telling = json_is_string(value) && strlen(word) >= TELLING_BYTES_MIN &&
                      strspn(word, "0123456789") < strlen(word) && !search->needs_name;
    return has_word(search->text, word, is_telling ? NULL : name) ? PRESENT : ABSENT;
}

static enum verdict judge(const struct search *search, const json_t *node)
{
    const json_t *children = json_object_get(node, "children");
    const json_t *left = json_object_get(node, "left");
    const json_t *right = json_object_get(node, "right");
    if (tree_is(node, "type", "COMPARE_EQUAL"))
        return tree_is(left, "class", "COLUMN_REF") ? find_constant(search, left, right)
                                                    : find_constant(search, right, left);
    bool is_list = tree_is(node, "type", "COMPARE_IN");
    bool needs_all = tree_is(node, "type", "CONJUNCTION_AND");
    if (!is_list && !needs_all && !tree_is(node, "type", "CONJUNCTION_OR"))
        return UNTOLD;
    enum verdict all = UNTOLD;
    for (size_t i = is_list; i < json_array_size(children); i++) {
        const json_t *child = json_array_get(children, i);
        enum verdict one = is_list ? find_constant(search, json_array_get(children, 0), child)
                                   : judge(search, child);
        if (one == (needs_all ? ABSENT : PRESENT))
            return one;
        all = one == UNTOLD ? all : one;
    }
    return all;
}

bool mentions(const json_t *condition, struct bytes text, bool needs_name)
{
    return text.size > 0 && judge(&(struct search){text, needs_name}, condition) == PRESENT;
}
