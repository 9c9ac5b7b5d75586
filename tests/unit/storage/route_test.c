/* Where requests would go. No test here makes one. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "storage/s3/keys/sources.h"
#include "storage/store.h"
#include "support/test.h"

static int set_up(void **state)
{
    *state = test_folder_make();
    static char *none[] = {NULL};
    environ = none;
    setenv("HOME", *state, 1);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    return 0;
}

static int tear_down(void **state)
{
    test_folder_remove(*state);
    return 0;
}

static void assert_origin(const char *folder, struct s3_settings settings, const char *bucket,
                          const char *expected)
{
    struct s3 *s3 = NULL;
    struct s3_route route;
    struct error err;
    assert_ok(s3_open(io_system(), &settings, folder, &s3, &err), &err);
    s3_route(s3, bucket, &route);
    assert_string_equal(route.origin, expected);
    assert_int_equal(route.is_path_style, !strstr(expected, bucket));
    s3_close(s3);
}

static void each_store_gets_the_style_that_it_wants(void **state)
{
    static const struct {
        struct s3_settings settings;
        const char *bucket, *origin;
    } cases[] = {
        {{0}, "lake", "https://lake.s3.us-east-1.amazonaws.com"},
        {{.region = "eu-west-1"}, "my.lake", "https://s3.eu-west-1.amazonaws.com"},
        {{.region = "cn-north-1"}, "lake", "https://lake.s3.cn-north-1.amazonaws.com.cn"},
        {{.addressing = "path"}, "lake", "https://s3.us-east-1.amazonaws.com"},
        {{.endpoint = "https://oss-cn-beijing.aliyuncs.com:443/"},
         "lake",
         "https://lake.oss-cn-beijing.aliyuncs.com"},
        {{.endpoint = "https://cos.ap-beijing.myqcloud.com"},
         "lake-125",
         "https://lake-125.cos.ap-beijing.myqcloud.com"},
        {{.endpoint = "http://localhost:9000"}, "lake", "http://localhost:9000"},
        {{.endpoint = "http://localhost:80", .addressing = "virtual"},
         "lake",
         "http://lake.localhost"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_origin(*state, cases[i].settings, cases[i].bucket, cases[i].origin);
}

static void settings_come_before_variables_and_those_before_the_profile(void **state)
{
    char *path = mem_printf("%s/config", (char *)*state);
    FILE *file = fopen(path, "w");
    fputs("[default]\nregion = eu-north-1\nuse_dualstack_endpoint = true\n"
          "[profile  plain]\n; a comment\nendpoint_url=http://localhost:1\r\n"
          "s3 =\n  addressing_style = virtual\n"
          "[profile served]\nendpoint_url = http://localhost:1\nservices = mine\n"
          "[services mine]\nsts =\n  endpoint_url = http://localhost:9\n"
          "s3 =\n  endpoint_url = http://localhost:2\n",
          file);
    fclose(file);
    free(path);
    static const char *const steps[][3] = {
        {"AWS_CONFIG_FILE", "~/config", "https://lake.s3.dualstack.eu-north-1.amazonaws.com"},
        {"AWS_DEFAULT_REGION", "us-west-1", "https://lake.s3.dualstack.us-west-1.amazonaws.com"},
        {"AWS_REGION", "us-west-2", "https://lake.s3.dualstack.us-west-2.amazonaws.com"},
        {"AWS_PROFILE", "plain", "http://lake.localhost:1"},
        {"AWS_PROFILE", "served", "http://localhost:2"},
        {"AWS_ENDPOINT_URL", "http://localhost:3", "http://localhost:3"},
        {"AWS_ENDPOINT_URL_S3", "http://localhost:4", "http://localhost:4"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++) {
        setenv(steps[i][0], steps[i][1], 1);
        assert_origin(*state, (struct s3_settings){0}, "lake", steps[i][2]);
    }
    assert_origin(*state, (struct s3_settings){.endpoint = "http://[::1]:5"}, "lake",
                  "http://[::1]:5");
}

static void a_container_s_keys_do_not_cross_a_network_in_the_clear(void **state)
{
    (void)state;
    assert_true(container_url_is_safe("http://127.0.0.1:80/keys"));
    assert_true(container_url_is_safe("https://agent.invalid/keys"));
    assert_false(container_url_is_safe("http://agent.invalid/keys"));
    assert_false(container_url_is_safe("http://127.0.0.1.invalid/keys"));
    assert_false(container_url_is_safe("http://localhost@agent.invalid/keys"));
}

static void all_spellings_of_a_remote_root_are_one(void **state)
{
    (void)state;
    struct s3 unused = {0};
    struct store *store = NULL;
    struct error err;
    struct store_options options = {.root = "oss://lake/tarn//", .s3 = &unused};
    assert_ok(store_open(io_system(), &options, &store, &err) &&
                  store_add_roots(store, "s3a://lake , /srv/lake", NULL, &err),
              &err);
    assert_string_equal(store_root(store), "s3://lake/tarn");
    char *own = store_own_uri(store, "cosn://lake/tarn/t");
    assert_string_equal(own, "s3://lake/tarn/t");
    free(own);
    assert_true(store_is_outer(store, "s3://lake/tarn2/t"));
    assert_true(store_is_outer(store, "file:/srv/lake/t"));
    static const char *const outside[] = {
        "s3://lake/tarn",      "s3://lake2/t",    "s3:///srv/lake/t", "lake/tarn/t",
        "s3://lake/tarn/../t", "s3://srv/lake/t", "gs://lake/tarn/t"};
    for (size_t i = 0; i < ARRAY_COUNT(outside); i++)
        assert_false(store_check(store, outside[i], &err));
    store_close(store);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(each_store_gets_the_style_that_it_wants),
        TEST(settings_come_before_variables_and_those_before_the_profile),
        TEST(a_container_s_keys_do_not_cross_a_network_in_the_clear),
        TEST(all_spellings_of_a_remote_root_are_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
