/* A schema as it is stored. */
#include <openssl/sha.h>
#include <stdlib.h>

#include "registry/internal.h"

const struct dialect *entry_dialect(const json_t *entry, enum schema_type *type)
{
    static const struct dialect *const dialects[] = {
        [SCHEMA_AVRO] = &avro_dialect,
        [SCHEMA_PROTOBUF] = &proto_dialect,
        [SCHEMA_JSON] = &json_dialect,
    };
    for (size_t i = 0; i < ARRAY_COUNT(dialects); i++) {
        if (strcmp(dialects[i]->name, text_member(entry, "schemaType")) != 0)
            continue;
        if (type)
            *type = (enum schema_type)i;
        return dialects[i];
    }
    return NULL;
}

static bool read_references(const json_t *given, json_t *entry, struct error *err)
{
    json_t *references = json_array();
    json_object_set_new(entry, "references", references);
    if (given && !json_is_null(given) && !json_is_array(given))
        return error_set(err, ERROR_INVALID, "\"references\" is not a list");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *reference = json_array_get(given, i);
        const char *name = text_member(reference, "name");
        const char *subject = text_member(reference, "subject");
        int32_t version = number_member(reference, "version");
        if (!*name || !*subject || !version)
            return error_set(err, ERROR_INVALID,
                             "a reference needs a name, a subject and a version");
        json_array_append_new(references, json_pack("{s:s, s:s, s:i}", "name", name, "subject",
                                                    subject, "version", version));
    }
    return true;
}

static bool fill_entry(const json_t *body, json_t *entry, struct error *err)
{
    if (!*text_member(entry, "schema")) {
        error_set(err, ERROR_INVALID, "the schema is empty");
        return error_hint(err, "Send its text as a JSON string in \"schema\".");
    }
    if (!entry_dialect(entry, NULL)) {
        error_set(err, ERROR_INVALID, "unknown schemaType \"%s\"",
                  text_member(entry, "schemaType"));
        return error_hint(err, "Use AVRO, PROTOBUF or JSON.");
    }
    for (const char *const *name = (const char *const[]){"metadata", "ruleSet", NULL}; *name;
         name++)
        if (json_object_size(json_object_get(body, *name)))
            json_object_set_new(entry, *name, json_deep_copy(json_object_get(body, *name)));
    return read_references(json_object_get(body, "references"), entry, err);
}

bool entry_read(const json_t *body, json_t **out, struct error *err)
{
    const char *type = text_member(body, "schemaType");
    json_t *entry =
        json_pack("{s:i, s:s, s:s}", "format", REGISTRY_FORMAT, "schemaType",
                  *type ? type : avro_dialect.name, "schema", text_member(body, "schema"));
    if (!fill_entry(body, entry, err)) {
        json_decref(entry);
        return false;
    }
    *out = entry;
    return true;
}

/* It covers all members, with the text that all spellings share in place of the schema's own. */
static void add_fingerprint(json_t *entry, struct buffer *identity)
{
    json_t *rest = json_copy(entry);
    json_object_del(rest, "schema");
    char *text = json_dumps(rest, JSON_COMPACT | JSON_SORT_KEYS);
    buffer_byte(identity, 0);
    buffer_text(identity, text);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(identity->data, identity->size, digest);
    identity->size = 0;
    buffer_base64(identity, bytes_make(digest, sizeof digest));
    json_object_set_new(entry, "fingerprint", json_string(buffer_string(identity)));
    free(text);
    json_decref(rest);
}

bool entry_identify(struct shelf *shelf, json_t *entry, struct error *err)
{
    struct arena arena = {0};
    struct buffer identity = {0};
    struct registry_schema schema;
    bool ok = shelf_resolve(shelf, entry, &arena, &schema, err) &&
              entry_dialect(entry, NULL)->identify(&schema, &identity, err);
    if (ok)
        add_fingerprint(entry, &identity);
    buffer_free(&identity);
    arena_free(&arena);
    return ok;
}

bool fact_read(const struct fact *fact, json_t **out, struct error *err)
{
    json_t *value = json_loads(fact->value, 0, NULL);
    int32_t format = number_member(value, "format");
    if (format == REGISTRY_FORMAT) {
        *out = value;
        return true;
    }
    json_decref(value);
    if (format < REGISTRY_FORMAT)
        return error_set(err, ERROR_CORRUPT, "metastore: %s \"%s\" is damaged", fact->kind,
                         fact->name);
    error_set(err, ERROR_UNSUPPORTED, "%s \"%s\" has format version %d, and this tarn reads %d",
              fact->kind, fact->name, format, REGISTRY_FORMAT);
    return error_hint(err, "Run the newer tarn that wrote it.");
}
