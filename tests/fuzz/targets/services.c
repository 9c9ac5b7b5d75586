/* What a Hive Metastore and S3 answer, and what engines ask to have signed. Nothing is sent. */
#include <stdlib.h>

#include "access/deletion.h"
#include "access/signing.h"
#include "outside/hive_table.h"
#include "storage/s3/keys/sources.h"
#include "storage/s3/profile.h"
#include "storage/s3/xml.h"
#include "support/test.h"
#include "targets/disk.h"

static void put_table(struct buffer *out, struct thrift old)
{
    json_t *metadata = json_pack("{s:s,s:{s:s}}", "location", "file:///t", "properties", "a", "b");
    struct outside_pointer pointer = {.file = "file:///t/1.metadata.json", .metadata = metadata};
    struct hive_table table = {"db",     "t", "owner",
                               &pointer, old, .keeps_columns = old.bytes.size & 1};
    hive_table_put(out, 0, &table);
    thrift_put_stop(out);
    json_decref(metadata);
}

/* An answer with a table. What tarn writes back in its place is well formed. */
static bool run_thrift(struct fuzz_input *input)
{
    struct thrift answer;
    TRY(thrift_read_answer(fuzz_bytes(input), &answer) >= THRIFT_REPLY);
    struct thrift old = thrift_field(answer, 0);
    TRY(old.type == THRIFT_STRUCT);
    struct outside_table table = {0};
    struct buffer written = {0};
    hive_table_read(old, &table);
    bool is_iceberg = table.location != NULL;
    outside_table_free(&table);
    put_table(&written, old);
    struct wire wire = wire_make(buffer_bytes(&written));
    thrift_take(&wire, THRIFT_STRUCT);
    fuzz_require(!wire.failed && wire.left == 0);
    buffer_free(&written);
    return is_iceberg;
}

static void sow_thrift(struct fuzz_seeds *seeds)
{
    enum { KIND_AT = 3, REPLY = 2 };
    struct buffer answer = {0};
    thrift_put_call(&answer, "get_table");
    answer.data[KIND_AT] = REPLY;
    put_table(&answer, (struct thrift){0});
    seeds_finish(seeds, buffer_bytes(&answer));
    buffer_free(&answer);
}

FUZZ_TARGET(thrift, run_thrift, sow_thrift)

static void read_times(const struct xml *node)
{
    for (; node; node = node->next) {
        xml_time_ms(node->text);
        read_times(node->child);
    }
}

/* The keys that tarn sees in a DeleteObjects are those that a general parser sees. */
static bool check_deletion(const char *text, const struct xml *root, struct arena *arena)
{
    struct deletion deletion;
    struct error err;
    TRY(deletion_parse(text, arena, &deletion, &err) && root);
    size_t count = 0;
    for (const struct xml *node = root->child; node; node = node->next)
        if (xml_is(node, "Object"))
            fuzz_require(count < deletion.count &&
                         strcmp(xml_text(node, "Key"), deletion.keys[count++]) == 0);
    fuzz_require(count == deletion.count);
    return true;
}

static bool check_profiles(const char *text)
{
    struct disk disk = disk_open();
    struct profiles profiles;
    struct error err;
    setenv("AWS_CONFIG_FILE", "/aws/config", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/aws/config", 1);
    disk_write(&disk, "/aws/config", bytes_of(text));
    bool ok = profiles_read(disk.io, &profiles, &err) && profile_endpoint(&profiles, "s3");
    profiles_free(&profiles);
    disk_close(&disk);
    return ok;
}

/* One text, as XML, as a DeleteObjects, as keys in JSON and as AWS's config file. */
static bool run_s3_text(struct fuzz_input *input)
{
    const char *text = fuzz_text(input);
    const struct xml *root = xml_parse(bytes_of(text), &input->arena);
    struct s3_keys keys;
    struct error err;
    read_times(root);
    check_deletion(text, root, &input->arena);
    return root || keys_parse(text, &keys, &err) || check_profiles(text);
}

FUZZ_TARGET(s3_text, run_s3_text, NULL)

static char *s3_folder;

static void remove_s3_folder(void)
{
    test_folder_remove(s3_folder);
}

static struct s3 *unreachable_s3(void)
{
    static struct s3 *s3;
    struct s3_settings settings = {.endpoint = "https://s3.invalid", .region = "r"};
    struct error err;
    if (s3)
        return s3;
    setenv("AWS_CONFIG_FILE", "/dev/null", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    s3_folder = test_folder_make();
    atexit(remove_s3_folder);
    fuzz_require_ok(s3_open(io_system(), &settings, s3_folder, &s3, &err), &err);
    return s3;
}

/* A method, a URL, headers and a body. What passes names the bucket or the folder of its scope. */
static bool run_signing(struct fuzz_input *input)
{
    static struct area area = {.folder = "lake/t"};
    struct scope scope = {
        .s3 = unreachable_s3(), .may_write = true, .areas = &area, .area_count = 1};
    json_t *body = json_object();
    json_array_append_new(input->held, body);
    json_object_set_new(body, "method", json_string(fuzz_text(input)));
    json_object_set_new(body, "uri", json_string(fuzz_text(input)));
    json_object_set(body, "headers", fuzz_json(input));
    if (!input->is_used_up)
        json_object_set_new(body, "body", json_string(fuzz_text(input)));
    struct signable signable;
    struct error err;
    TRY(signing_check(&scope, body, &input->arena, &signable, &err));
    const char *url = signable.url;
    const char *path = arena_copy(&input->arena, url, strcspn(url, "?"));
    static const char folder[] = "https://s3.invalid/lake/t/";
    bool is_bucket = strlen(path) <= strlen("https://s3.invalid/lake/");
    fuzz_require(strncmp(path, folder, strlen(is_bucket ? "https://s3.invalid/lake" : folder)) ==
                 0);
    fuzz_require(!strstr(arena_printf(&input->arena, "%s/", path), "/../"));
    return true;
}

FUZZ_TARGET(signing, run_signing, NULL)
