/* What a commit asserts of the version that it was built on. Iceberg's compatibility kit matches
 * the first words of each message. */
#include <inttypes.h>
#include <strings.h>

#include "iceberg/update_private.h"

#define FAILED "Requirement failed: "

static const struct id_requirement {
    const char *type;
    const char *given; /* the requirement's member */
    const char *kept;  /* the metadata's */
    const char *subject;
} id_requirements[] = {
    {"assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id",
     "last assigned field id"},
    {"assert-current-schema-id", "current-schema-id", "current-schema-id", "current schema"},
    {"assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id",
     "last assigned partition id"},
    {"assert-default-spec-id", "default-spec-id", "default-spec-id", "default partition spec"},
    {"assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id",
     "default sort order"},
};

static bool check_id(const json_t *json, const json_t *requirement,
                     const struct id_requirement *row, struct error *err)
{
    TRY(members_check(requirement, MEMBERS(MUST(row->given, LONG)), err));
    int64_t expected = json_integer_at(requirement, row->given, -1);
    int64_t found = json_integer_at(json, row->kept, -1);
    return expected == found ||
           error_set(err, ERROR_CONFLICT, FAILED "%s changed: expected id %" PRId64 " != %" PRId64,
                     row->subject, expected, found);
}

static bool check_uuid(const struct metadata *metadata, const json_t *requirement,
                       struct error *err)
{
    TRY(members_check(requirement, MEMBERS(MUST("uuid", TEXT)), err));
    const char *expected = json_text_at(requirement, "uuid");
    return strcasecmp(expected, metadata_uuid(metadata)) == 0 ||
           error_set(err, ERROR_CONFLICT,
                     FAILED "UUID does not match: the table is %s now, and was %.40s",
                     metadata_uuid(metadata), expected);
}

static bool check_ref(const json_t *json, const json_t *requirement, struct error *err)
{
    TRY(members_check(requirement, MEMBERS(MUST("ref", TEXT), MAY("snapshot-id", LONG)), err));
    const char *name = json_text_at(requirement, "ref");
    const json_t *ref = json_object_get(json_object_get(json, "refs"), name);
    int64_t expected = json_integer_at(requirement, "snapshot-id", -1);
    int64_t found = json_integer_at(ref, "snapshot-id", -1);
    if (expected == found)
        return true;
    const char *type = json_text_at(ref, "type");
    error_format(err, ERROR_CONFLICT, FAILED "%s %.200s %s", type ? type : "branch or tag", name,
                 !ref             ? "is missing"
                 : expected == -1 ? "was created concurrently"
                                  : "has changed");
    return strcmp(name, "main") == 0 &&
           error_hint(err, "Try again. `tarn hold` pauses tarn's own commits meanwhile.");
}

static bool is_create(const json_t *requirement)
{
    const char *type = json_text_at(requirement, "type");
    return type && strcmp(type, "assert-create") == 0;
}

static bool check_requirement(const struct metadata *metadata, const json_t *requirement,
                              struct error *err)
{
    TRY(members_check(requirement, MEMBERS(MUST("type", TEXT)), err));
    const char *type = json_text_at(requirement, "type");
    if (is_create(requirement))
        return !metadata || error_set(err, ERROR_EXISTS, FAILED "table already exists");
    if (!metadata)
        return error_set(err, ERROR_INVALID, "\"%.100s\" cannot go with assert-create", type);
    if (strcmp(type, "assert-table-uuid") == 0)
        return check_uuid(metadata, requirement, err);
    if (strcmp(type, "assert-ref-snapshot-id") == 0)
        return check_ref(metadata->json, requirement, err);
    for (size_t i = 0; i < ARRAY_COUNT(id_requirements); i++)
        if (strcmp(type, id_requirements[i].type) == 0)
            return check_id(metadata->json, requirement, &id_requirements[i], err);
    return error_set(err, ERROR_INVALID, "the type \"%.100s\" is unknown", type);
}

bool update_asserts_create(const json_t *requirements)
{
    for (size_t i = 0; i < json_array_size(requirements); i++)
        if (is_create(json_array_get(requirements, i)))
            return true;
    return false;
}

bool update_check_requirements(const struct metadata *metadata, const json_t *requirements,
                               struct error *err)
{
    if (!json_is_array(requirements))
        return error_set(err, ERROR_INVALID, "\"requirements\" must be a list");
    for (size_t i = 0; i < json_array_size(requirements); i++)
        if (!check_requirement(metadata, json_array_get(requirements, i), err))
            return err->code == ERROR_INVALID && error_wrap(err, "requirement %zu", i + 1);
    return true;
}
