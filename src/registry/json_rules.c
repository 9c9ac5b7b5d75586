/* When one JSON Schema can read what another wrote: when it accepts every value that the other
 * does. What cannot be shown counts as incompatible. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "registry/dialect.h"

enum { DEPTH_MAX = 256 };

enum kind {
    KIND_NULL = 1,
    KIND_BOOLEAN = 2,
    KIND_INTEGER = 4,
    KIND_FRACTION = 8,
    KIND_STRING = 16,
    KIND_ARRAY = 32,
    KIND_OBJECT = 64,
    KIND_NUMBER = KIND_INTEGER | KIND_FRACTION,
    KIND_ANY = 127,
};

static const struct {
    const char *name;
    unsigned kinds;
} types[] = {{"null", KIND_NULL},     {"boolean", KIND_BOOLEAN}, {"integer", KIND_INTEGER},
             {"number", KIND_NUMBER}, {"string", KIND_STRING},   {"array", KIND_ARRAY},
             {"object", KIND_OBJECT}};

/* A part of a schema. Where `json` is NULL it accepts anything. */
struct part {
    const json_t *json;
    const json_t *document;
    const json_t *documents; /* of its side, by the names that references use */
};

struct comparison {
    struct map open; /* pairs under way, which are taken to hold when they come round again */
    size_t steps;
    int depth;
    struct error *err;
};

#define REFUSE(comparison, ...) error_set((comparison)->err, ERROR_CONFLICT, __VA_ARGS__)

static const json_t *get(struct part part, const char *keyword)
{
    return json_object_get(part.json, keyword);
}

static struct part within(struct part part, const json_t *json)
{
    return (struct part){json, part.document, part.documents};
}

/* ---- Reading ---- */

static unsigned kinds_of_type(const json_t *type)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < json_array_size(type); i++)
        kinds |= kinds_of_type(json_array_get(type, i));
    for (size_t i = 0; json_is_string(type) && i < ARRAY_COUNT(types); i++)
        if (strcmp(types[i].name, json_string_value(type)) == 0)
            kinds = types[i].kinds;
    return kinds;
}

static unsigned kind_of_value(const json_t *value)
{
    if (json_is_number(value))
        return floor(json_number_value(value)) == json_number_value(value) ? KIND_INTEGER
                                                                           : KIND_FRACTION;
    return json_is_string(value)   ? KIND_STRING
           : json_is_array(value)  ? KIND_ARRAY
           : json_is_object(value) ? KIND_OBJECT
           : json_is_null(value)   ? KIND_NULL
                                   : KIND_BOOLEAN;
}

/* The values that "const" or "enum" lists, one at a time; NULL after the last. */
static const json_t *listed_value(struct part part, size_t index)
{
    const json_t *only = get(part, "const");
    return only ? (index ? NULL : only) : json_array_get(get(part, "enum"), index);
}

static unsigned kinds_of(struct part part)
{
    unsigned listed = listed_value(part, 0) ? 0 : KIND_ANY;
    for (size_t i = 0; listed_value(part, i); i++)
        listed |= kind_of_value(listed_value(part, i));
    const json_t *type = get(part, "type");
    return json_is_false(part.json) ? 0 : listed & (type ? kinds_of_type(type) : KIND_ANY);
}

static const json_t *follow_pointer(const json_t *json, char *pointer)
{
    for (char *step; json && (step = strsep(&pointer, "/"));) {
        for (char *at = step; (at = strchr(at, '~')) && at[1]; at++) {
            *at = at[1] == '1' ? '/' : '~';
            memmove(at + 1, at + 2, strlen(at + 1));
        }
        if (*step)
            json = json_is_array(json) ? json_array_get(json, strtoul(step, NULL, 10))
                                       : json_object_get(json, step);
    }
    return json;
}

/* False if the part has no "$ref", or one that leads to nothing known. */
static bool follow_reference(struct part part, struct part *out)
{
    const char *reference = json_string_value(get(part, "$ref"));
    TRY(reference);
    char *name = mem_strdup(reference);
    char *pointer = name;
    strsep(&pointer, "#");
    *out = part;
    if (*name)
        out->document = json_object_get(part.documents, name);
    out->json = follow_pointer(out->document, pointer);
    free(name);
    return out->json;
}

/* ---- Comparing ---- */

/* Whether `reader` accepts every value of one of these kinds that `writer` does. */
static bool accepts(struct comparison *comparison, struct part reader, struct part writer,
                    unsigned kinds);

static bool check_same(struct comparison *comparison, struct part reader, struct part writer,
                       const char *const *keywords)
{
    for (; *keywords; keywords++) {
        const json_t *wanted = get(reader, *keywords);
        if (wanted && !json_is_false(wanted) && !json_equal(wanted, get(writer, *keywords)))
            return REFUSE(comparison, "the reader has another \"%s\"", *keywords);
    }
    return true;
}

struct bound {
    double value; /* multiplied by the sign, so that lower is tighter */
    bool is_exclusive;
};

static struct bound bound_of(struct part part, const char *keyword, const char *exclusive, int sign)
{
    const json_t *plain = get(part, keyword);
    const json_t *strict = exclusive ? get(part, exclusive) : NULL;
    double open = exclusive || sign > 0 ? INFINITY : 0; /* no length is below 0 */
    struct bound bound = {json_is_number(plain) ? sign * json_number_value(plain) : open,
                          json_is_true(strict)};
    if (json_is_number(strict) && sign * json_number_value(strict) <= bound.value)
        bound = (struct bound){sign * json_number_value(strict), true};
    return bound;
}

static bool check_bound(struct comparison *comparison, struct part reader, struct part writer,
                        const char *keyword, const char *exclusive, int sign)
{
    struct bound allowed = bound_of(reader, keyword, exclusive, sign);
    struct bound written = bound_of(writer, keyword, exclusive, sign);
    return written.value < allowed.value ||
           (written.value == allowed.value && written.is_exclusive >= allowed.is_exclusive) ||
           REFUSE(comparison, "the reader has a tighter \"%s\"", keyword);
}

static bool check_sizes(struct comparison *comparison, struct part reader, struct part writer,
                        const char *least, const char *most)
{
    return check_bound(comparison, reader, writer, least, NULL, -1) &&
           check_bound(comparison, reader, writer, most, NULL, 1);
}

static bool check_numbers(struct comparison *comparison, struct part reader, struct part writer)
{
    double step = json_number_value(get(reader, "multipleOf"));
    double written = json_number_value(get(writer, "multipleOf"));
    if (step > 0 && (written <= 0 || fabs(remainder(written, step)) > step * 1e-9))
        return REFUSE(comparison, "the reader has another \"multipleOf\"");
    return check_bound(comparison, reader, writer, "minimum", "exclusiveMinimum", -1) &&
           check_bound(comparison, reader, writer, "maximum", "exclusiveMaximum", 1);
}

/* The schemas of the first items, in the spelling of either draft. */
static const json_t *tuple_of(struct part part)
{
    return json_is_array(get(part, "items")) ? get(part, "items") : get(part, "prefixItems");
}

static struct part item_at(struct part part, size_t index)
{
    const json_t *item = json_array_get(tuple_of(part), index);
    const char *rest = json_is_array(get(part, "items")) ? "additionalItems" : "items";
    return within(part, item ? item : get(part, rest));
}

static bool check_arrays(struct comparison *comparison, struct part reader, struct part writer)
{
    for (size_t i = 0;
         i <= json_array_size(tuple_of(reader)) || i <= json_array_size(tuple_of(writer)); i++)
        if (!accepts(comparison, item_at(reader, i), item_at(writer, i), KIND_ANY))
            return error_wrap(comparison->err, "items");
    static const char *const same[] = {"uniqueItems", "contains", "minContains", "maxContains",
                                       NULL};
    return check_sizes(comparison, reader, writer, "minItems", "maxItems") &&
           check_same(comparison, reader, writer, same);
}

static bool lists(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

/* A name that a writer with patterns does not declare may have any value. */
static struct part property_of(struct part part, const char *name, bool is_writer)
{
    const json_t *own = name ? json_object_get(get(part, "properties"), name) : NULL;
    bool is_open = is_writer && name && json_object_size(get(part, "patternProperties"));
    return within(part, own ? own : is_open ? NULL : get(part, "additionalProperties"));
}

static bool check_property(struct comparison *comparison, struct part reader, struct part writer,
                           const char *name)
{
    struct part written = property_of(writer, name, true);
    if (accepts(comparison, property_of(reader, name, false), written, KIND_ANY))
        return true;
    if (name && !written.json)
        return REFUSE(comparison,
                      "the writer allows any value for \"%s\", since it lacks "
                      "\"additionalProperties\": false",
                      name);
    return error_wrap(comparison->err, "%s", name ? name : "additionalProperties");
}

static bool check_objects(struct comparison *comparison, struct part reader, struct part writer)
{
    const char *name;
    json_t *value;
    for (size_t i = 0; (value = json_array_get(get(reader, "required"), i)); i++) {
        name = json_string_value(value);
        if (name && !lists(get(writer, "required"), value) &&
            !get(property_of(reader, name, false), "default"))
            return REFUSE(comparison, "the reader requires \"%s\", with no default", name);
    }
    json_object_foreach((json_t *)get(reader, "properties"), name, value)
        TRY(check_property(comparison, reader, writer, name));
    json_object_foreach((json_t *)get(writer, "properties"), name, value)
        TRY(json_object_get(get(reader, "properties"), name) ||
            check_property(comparison, reader, writer, name));
    if (!get(reader, "patternProperties"))
        json_object_foreach((json_t *)get(writer, "patternProperties"), name, value)
            TRY(accepts(comparison, property_of(reader, NULL, false), within(writer, value),
                        KIND_ANY));
    static const char *const same[] = {"patternProperties", "propertyNames",    "dependencies",
                                       "dependentRequired", "dependentSchemas", NULL};
    return check_property(comparison, reader, writer, NULL) &&
           check_sizes(comparison, reader, writer, "minProperties", "maxProperties") &&
           check_same(comparison, reader, writer, same);
}

static bool check_listed(struct comparison *comparison, struct part reader, struct part writer,
                         unsigned kinds)
{
    if (!listed_value(writer, 0))
        return REFUSE(comparison, "the reader takes only listed values");
    const json_t *value;
    for (size_t i = 0; (value = listed_value(writer, i)); i++)
        if ((kind_of_value(value) & kinds) && !json_equal(get(reader, "const"), value) &&
            !lists(get(reader, "enum"), value))
            return REFUSE(comparison, "the reader lacks the writer's listed value number %zu",
                          i + 1);
    return true;
}

static const json_t *choices_of(struct part part)
{
    return get(part, "anyOf") ? get(part, "anyOf") : get(part, "oneOf");
}

/* Each kind of value needs one of the reader's choices to take it whole. */
static bool check_choices(struct comparison *comparison, struct part reader, struct part writer,
                          unsigned kinds)
{
    const json_t *choices = choices_of(reader);
    for (unsigned kind = 1; kind <= kinds; kind <<= 1) {
        bool is_taken = !(kind & kinds);
        for (size_t i = 0; !is_taken && i < json_array_size(choices); i++)
            is_taken =
                accepts(comparison, within(reader, json_array_get(choices, i)), writer, kind);
        if (!is_taken)
            return REFUSE(comparison, "none of the reader's choices takes what the writer allows");
    }
    return true;
}

/* All of the reader's keywords against the writer's plain ones. */
static bool check_keywords(struct comparison *comparison, struct part reader, struct part writer,
                           unsigned kinds)
{
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        if (types[i].kinds & kinds & ~kinds_of(reader))
            return REFUSE(comparison, "the reader takes no %s", types[i].name);
    const json_t *all = get(reader, "allOf");
    for (size_t i = 0; i < json_array_size(all); i++)
        TRY(accepts(comparison, within(reader, json_array_get(all, i)), writer, kinds));
    static const char *const same[] = {"$ref", "not", "if", "then", "else", NULL};
    static const char *const same_text[] = {"pattern", NULL};
    return check_same(comparison, reader, writer, same) &&
           (!choices_of(reader) || check_choices(comparison, reader, writer, kinds)) &&
           (!listed_value(reader, 0) || check_listed(comparison, reader, writer, kinds)) &&
           (!(kinds & KIND_NUMBER) || check_numbers(comparison, reader, writer)) &&
           (!(kinds & KIND_STRING) ||
            (check_sizes(comparison, reader, writer, "minLength", "maxLength") &&
             check_same(comparison, reader, writer, same_text))) &&
           (!(kinds & KIND_ARRAY) || check_arrays(comparison, reader, writer)) &&
           (!(kinds & KIND_OBJECT) || check_objects(comparison, reader, writer));
}

static bool compare(struct comparison *comparison, struct part reader, struct part writer,
                    unsigned kinds)
{
    struct part target;
    if (follow_reference(writer, &target))
        return accepts(comparison, reader, target, kinds);
    if (follow_reference(reader, &target))
        return accepts(comparison, target, writer, kinds);
    /* What the writer allows lies within its own keywords, within all its choices together, and
     * within each part of its "allOf". Any one of those will do. */
    if (check_keywords(comparison, reader, writer, kinds))
        return true;
    const json_t *choices = choices_of(writer);
    bool is_taken = json_array_size(choices) > 0;
    for (size_t i = 0; is_taken && i < json_array_size(choices); i++)
        is_taken = accepts(comparison, reader, within(writer, json_array_get(choices, i)), kinds);
    const json_t *all = get(writer, "allOf");
    for (size_t i = 0; !is_taken && i < json_array_size(all); i++)
        is_taken = accepts(comparison, reader, within(writer, json_array_get(all, i)), kinds);
    return is_taken;
}

static bool accepts(struct comparison *comparison, struct part reader, struct part writer,
                    unsigned kinds)
{
    kinds &= kinds_of(writer);
    if (!kinds || !reader.json || json_is_true(reader.json))
        return true;
    if (++comparison->steps > DIALECT_STEPS_MAX || comparison->depth >= DEPTH_MAX)
        return REFUSE(comparison, "the schemas are too intricate to compare");
    const uintptr_t pair[] = {(uintptr_t)reader.json, (uintptr_t)writer.json, kinds};
    if (map_put(&comparison->open, MAP_KEY(pair), comparison))
        return true;
    comparison->depth++;
    bool ok = compare(comparison, reader, writer, kinds);
    comparison->depth--;
    map_remove(&comparison->open, MAP_KEY(pair));
    return ok;
}

/* ---- The dialect ---- */

/* Numbers are all read as doubles, since a bound may be past 64 bits. */
static json_t *parse(struct bytes text, json_error_t *problem)
{
    return json_loadb((const char *)text.data, text.size,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, problem);
}

static json_t *parse_all(const struct registry_schema *schema)
{
    json_t *documents = json_object();
    for (size_t i = 0; i < schema->source_count; i++) {
        json_t *document = parse(schema->sources[i].text, NULL);
        const char *id = json_string_value(json_object_get(document, "$id"));
        if (id)
            json_object_set(documents, id, document);
        json_object_set_new(documents, schema->sources[i].name, document);
    }
    return documents;
}

static struct part root_of(const json_t *documents)
{
    const json_t *root = json_object_get(documents, "");
    return (struct part){root, root, documents};
}

static bool can_read(const struct registry_schema *reader, const struct registry_schema *writer,
                     struct error *err)
{
    json_t *readers = parse_all(reader);
    json_t *writers = parse_all(writer);
    struct comparison comparison = {.err = err};
    bool ok = accepts(&comparison, root_of(readers), root_of(writers), KIND_ANY);
    map_free(&comparison.open, NULL);
    json_decref(readers);
    json_decref(writers);
    return ok;
}

/* Checks the types of the schema and of its properties and items. */
static bool check_form(const json_t *json, struct error *err)
{
    if (!json_is_object(json) && !json_is_boolean(json))
        return error_set(err, ERROR_INVALID, "a JSON Schema is an object, true or false");
    const json_t *type = json_object_get(json, "type");
    if (type && !kinds_of_type(type))
        return error_set(err, ERROR_INVALID, "\"type\" is none of JSON Schema's");
    const char *name;
    json_t *property;
    json_object_foreach(json_object_get(json, "properties"), name, property)
        if (!check_form(property, err))
            return error_wrap(err, "%s", name);
    const json_t *items = json_object_get(json, "items");
    return !json_is_object(items) || check_form(items, err);
}

static bool identify(const struct registry_schema *schema, struct buffer *out, struct error *err)
{
    json_error_t problem;
    json_t *json = parse(schema_text(schema), &problem);
    if (!json)
        return error_set(err, ERROR_INVALID, "line %d, column %d: %s", problem.line, problem.column,
                         problem.text);
    bool ok = check_form(json, err);
    char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    buffer_text(out, text);
    free(text);
    json_decref(json);
    return ok;
}

const struct dialect json_dialect = {"JSON", identify, can_read};
