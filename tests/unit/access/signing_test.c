/* Which URLs pass, for the ways of addressing that no test server has. Nothing here is sent. */
#include "access/signing.h"

#include <stdlib.h>

#include "support/test.h"

struct rig {
    char *folder;
    struct area area;
    struct scope scope;
    struct arena arena;
};

static void rig_open(struct rig *rig, struct s3_settings settings)
{
    struct error err;
    clearenv();
    setenv("AWS_CONFIG_FILE", "/dev/null", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    *rig = (struct rig){.folder = test_folder_make(), .area = {.folder = "lake/t"}};
    rig->scope = (struct scope){.may_write = true, .areas = &rig->area, .area_count = 1};
    assert_ok(s3_open(io_system(), &settings, rig->folder, &rig->scope.s3, &err), &err);
}

static void rig_close(struct rig *rig)
{
    s3_close(rig->scope.s3);
    test_folder_remove(rig->folder);
    arena_free(&rig->arena);
}

/* The URL that would be signed, or "refused". */
static const char *checked(struct rig *rig, const char *url)
{
    json_t *body = json_pack("{s:s,s:s,s:{}}", "method", "GET", "uri", url, "headers");
    struct signable signable;
    struct error err;
    bool ok = signing_check(&rig->scope, body, &rig->arena, &signable, &err);
    json_decref(body);
    return ok ? signable.url : "refused";
}

#define assert_passes(rig, url) assert_string_equal(checked(rig, url), url)
#define assert_refused(rig, url) assert_string_equal(checked(rig, url), "refused")

static void test_aws_has_both_styles(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, (struct s3_settings){.region = "eu-west-1"});
    assert_passes(&rig, "https://lake.s3.eu-west-1.amazonaws.com/t/f");
    assert_passes(&rig, "https://lake.s3.eu-west-1.amazonaws.com/?prefix=t%2F");
    assert_passes(&rig, "https://s3.eu-west-1.amazonaws.com/lake/t/f");
    assert_string_equal(checked(&rig, "https://LAKE.s3.eu-west-1.amazonaws.com:443/%74/a+b"),
                        "https://lake.s3.eu-west-1.amazonaws.com/t/a%2Bb");
    assert_refused(&rig, "http://lake.s3.eu-west-1.amazonaws.com/t/f");
    assert_refused(&rig, "https://pond.s3.eu-west-1.amazonaws.com/lake/t/f");
    assert_refused(&rig, "https://lake.s3.eu-west-1.amazonaws.com.invalid/t/f");
    assert_refused(&rig, "https://s3.eu-west-1.amazonaws.com/t/f");
    assert_refused(&rig, "https://lake.s3.amazonaws.com/t/f");
    rig_close(&rig);

    rig_open(&rig, (struct s3_settings){.region = "us-east-1"});
    assert_passes(&rig, "https://lake.s3.amazonaws.com/t/f");
    rig_close(&rig);
}

static void test_a_buckets_host_counts_only_where_the_store_has_them(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, (struct s3_settings){.endpoint = "https://in.invalid", .addressing = "virtual"});
    assert_passes(&rig, "https://lake.in.invalid/t/f");
    rig.scope.endpoint = "https://out.invalid";
    assert_passes(&rig, "https://lake.out.invalid/t/f");
    assert_refused(&rig, "https://lake.in.invalid/t/f");
    rig_close(&rig);

    rig_open(&rig, (struct s3_settings){.endpoint = "https://in.invalid"});
    assert_passes(&rig, "https://in.invalid/lake/t/f");
    assert_refused(&rig, "https://lake.in.invalid/t/f");
    rig_close(&rig);
}

static void test_what_passes_stays_in_the_folder(void **state)
{
    (void)state;
    static const char *const pieces[] = {"/",   "/", "t", "t", "/t/", ".",   "..",  "%2e",
                                         "%2F", "%", "?", "&", "=",   "#",   "\\",  "+",
                                         "%00", "é", "@", ":", "u",   "%25", "%5c", "prefix="};
    struct rig rig;
    rig_open(&rig, (struct s3_settings){.endpoint = "http://s.invalid"});
    uint64_t seed = 1;
    unsigned passed = 0;
    for (int round = 0; round < 20000; round++) {
        const char *url = round % 2 ? "http://s.invalid/lake/t" : "http://s.invalid/lake";
        for (uint64_t left = test_random(&seed) % 7; left > 0; left--)
            url = arena_printf(&rig.arena, "%s%s", url,
                               pieces[test_random(&seed) % ARRAY_COUNT(pieces)]);
        const char *result = checked(&rig, url);
        if (strcmp(result, "refused") == 0)
            continue;
        passed++;
        const char *rest = result + strlen("http://s.invalid/lake");
        const char *ended = arena_printf(&rig.arena, "%s/", rest);
        assert_true(strstr(rest, "/t/") == rest || strstr(rest, "?prefix=t%2F") == rest);
        assert_false(strstr(ended, "/../") || strstr(ended, "/./") || strstr(rest, "//"));
        assert_string_equal(checked(&rig, result), result);
    }
    assert_true(passed > 100);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_aws_has_both_styles),
        cmocka_unit_test(test_a_buckets_host_counts_only_where_the_store_has_them),
        cmocka_unit_test(test_what_passes_stays_in_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
