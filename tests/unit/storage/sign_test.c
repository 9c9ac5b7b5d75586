#include <stdlib.h>

#include "storage/s3/sign.h"
#include "storage/s3/xml.h"
#include "support/test.h"

/* The keys, the time and the signatures are those of the examples in AWS's S3 API reference. */
static const struct s3_keys keys = {.id = "AKIAIOSFODNN7EXAMPLE",
                                    .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
static const int64_t EXAMPLE_MS = 1369353600000;

static void assert_signs(struct s3_signing signing, const char *body, const char *expected)
{
    char hash[S3_SHA256_TEXT_BYTES];
    s3_sha256(bytes_of(body), hash);
    signing.host = "examplebucket.s3.amazonaws.com";
    signing.payload_hash = hash;
    signing.region = "us-east-1";
    signing.service = "s3";
    signing.now_ms = EXAMPLE_MS;
    struct s3_signature signature;
    s3_sign(&keys, &signing, &signature);
    assert_string_equal(signature.date, "20130524T000000Z");
    assert_string_equal(strrchr(signature.authorization, '=') + 1, expected);
    free(signature.authorization);
}

static void signatures_match_the_published_ones(void **state)
{
    (void)state;
    struct s3_header range = {"Range", " bytes=0-9  "};
    struct s3_header put[] = {{"X-Amz-Storage-Class", "REDUCED_REDUNDANCY"},
                              {"Date", "Fri, 24  May 2013 00:00:00 GMT"}};
    assert_signs((struct s3_signing){"GET", .path = "/test.txt", "", &range, 1}, "",
                 "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    assert_signs((struct s3_signing){"PUT", .path = "/test%24file.text", "", put, 2},
                 "Welcome to Amazon S3.",
                 "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
    assert_signs((struct s3_signing){"GET", .path = "/", "lifecycle"}, "",
                 "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    assert_signs((struct s3_signing){"GET", .path = "", "prefix=%4a&max-keys=2"}, "",
                 "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void any_text_survives_a_url_and_a_document(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (unsigned round = 0; round < 500; round++) {
        static const char alphabet[] = "ab09 +%/&<>]\"'=~\t\r\n";
        char text[24] = {0};
        for (size_t i = test_random(&seed) % sizeof text; i-- > 0;)
            text[i] = alphabet[test_random(&seed) % (sizeof alphabet - 1)];
        struct buffer escaped = {0};
        struct buffer plain = {0};
        struct arena arena = {0};
        s3_escape(&escaped, bytes_of(text), round % 2);
        s3_unescape(&plain, buffer_bytes(&escaped), true);
        assert_string_equal(buffer_string(&plain), text);
        escaped.size = 0;
        xml_append(&escaped, "Key", text);
        assert_string_equal(xml_parse(buffer_bytes(&escaped), &arena)->text, text);
        escaped.size--;
        assert_null(xml_parse(buffer_bytes(&escaped), &arena));
        buffer_free(&escaped);
        buffer_free(&plain);
        arena_free(&arena);
    }
}

static void documents_are_trees_within_limits(void **state)
{
    (void)state;
    struct arena arena = {0};
    const struct xml *root = xml_parse(
        bytes_of(" \n<?xml version=\"1.0\"?><s:A xmlns:s=\"x\"><B><C>1</C></B> <B/><D>2</D></s:A>"),
        &arena);
    assert_true(xml_is(root, "A"));
    assert_string_equal(xml_text(xml_child(root, "B"), "C"), "1");
    assert_null(root->child->next->child);
    assert_string_equal(xml_text(root, "D"), "2");
    assert_string_equal(xml_text(xml_child(root, "E"), "F"), "");
    assert_null(xml_parse(bytes_of("<!DOCTYPE A [<!ENTITY e \"x\">]><A>&e;</A>"), &arena));
    const char *deep = "<a/>";
    for (unsigned depth = 2; depth < 20; depth++) {
        deep = arena_printf(&arena, "<a>%s</a>", deep);
        assert_int_equal(xml_parse(bytes_of(deep), &arena) != NULL, depth <= 16);
    }
    arena_free(&arena);
}

static void times_are_read_in_any_zone(void **state)
{
    (void)state;
    assert_int_equal(xml_time_ms("2013-05-24T00:00:00.999Z"), EXAMPLE_MS);
    assert_int_equal(xml_time_ms("2013-05-24T08:00:00+08:00"), EXAMPLE_MS);
    assert_int_equal(xml_time_ms("2013-05-23T19:00:00-0500"), EXAMPLE_MS);
    assert_int_equal(xml_time_ms("tomorrow"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_match_the_published_ones),
        cmocka_unit_test(any_text_survives_a_url_and_a_document),
        cmocka_unit_test(documents_are_trees_within_limits),
        cmocka_unit_test(times_are_read_in_any_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
