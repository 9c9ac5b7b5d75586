#include <stdlib.h>

#include "storage/s3/keys/credentials.h"

const struct s3_operation_row s3_operations[S3_OPERATION_COUNT] = {
    [S3_GET] = {"get", "GET", "read", "s3:GetObject and s3:ListBucket", NULL},
    [S3_GET_RANGE] = {"get_range", "GET", "read", "s3:GetObject and s3:ListBucket", NULL},
    [S3_HEAD] = {"head", "HEAD", "look up", "s3:GetObject and s3:ListBucket", NULL},
    [S3_PUT] = {"put", "PUT", "write", "s3:PutObject", NULL},
    [S3_LIST] = {"list", "GET", "list", "s3:ListBucket", "ListBucketResult"},
    [S3_DELETE] = {"delete", "DELETE", "delete", "s3:DeleteObject", NULL},
    [S3_DELETE_MANY] = {"delete_many", "POST", "delete", "s3:DeleteObject", NULL},
    [S3_UPLOAD_CREATE] = {"create_upload", "POST", "write", "s3:PutObject",
                          "InitiateMultipartUploadResult"},
    [S3_UPLOAD_PART] = {"upload_part", "PUT", "write a part of", "s3:PutObject", NULL},
    [S3_UPLOAD_COMPLETE] = {"complete_upload", "POST", "finish the upload of", "s3:PutObject",
                            "CompleteMultipartUploadResult"},
    [S3_UPLOAD_ABORT] = {"abort_upload", "DELETE", "abort the upload of", "s3:AbortMultipartUpload",
                         NULL},
    [S3_UPLOAD_LIST] = {"list_uploads", "GET", "list the uploads of",
                        "s3:ListBucketMultipartUploads", "ListMultipartUploadsResult"},
};

bool s3_open(struct io *io, const struct s3_settings *settings, const char *folder, struct s3 **out,
             struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, ERROR_IO, "cannot start libcurl");
    struct s3_client *client = mem_alloc(sizeof *client);
    *client = (struct s3_client){
        .s3 = {s3_get, s3_read, s3_stat, s3_write, s3_create, s3_list, s3_remove, s3_abandon},
        .io = io,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    client->notes_folder = arena_printf(&client->arena, "%s/uploads", folder);
    client->credentials = credentials_new(client);
    if (!s3_configure(client, settings, err) || !io_make_folders(io, client->notes_folder, err) ||
        !s3_counters_open(client, folder, err)) {
        s3_close(&client->s3);
        return false;
    }
    *out = &client->s3;
    return true;
}

void s3_close(struct s3 *s3)
{
    if (!s3)
        return;
    struct s3_client *client = s3_client_of(s3);
    for (size_t i = 0; i < client->idle_count; i++)
        curl_multi_cleanup(client->idle_sessions[i]);
    credentials_free(client->credentials);
    s3_counters_close(client);
    map_free(&client->regions, free);
    arena_free(&client->arena);
    free(client);
    curl_global_cleanup();
}

bool s3_keys(struct s3 *s3, struct s3_keys *out, struct error *err)
{
    return credentials_get(s3_client_of(s3)->credentials, out, err);
}

int64_t s3_now_ms(struct s3 *s3)
{
    struct s3_client *client = s3_client_of(s3);
    return client->io->wall_ms(client->io) + client->skew_ms;
}

CURL *s3_curl_new(const struct s3_client *client, const char *url)
{
    CURL *curl = curl_easy_init();
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tarn/" TARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* Never waits for a name's look-up to end. */
    if (client->ca_bundle) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, client->ca_bundle);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (s3_url_is_loopback(url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    return curl;
}

void s3_add_header(struct curl_slist **list, const char *name, const char *value)
{
    char *line = mem_printf("%s:%s%s", name, *value ? " " : "", value);
    *list = curl_slist_append(*list, line);
    free(line);
}

void s3_add_signed(struct curl_slist **list, const struct s3_keys *keys,
                   const struct s3_signing *signing)
{
    struct s3_signature signature;
    s3_sign(keys, signing, &signature);
    s3_add_header(list, "Host", signing->host);
    for (size_t i = 0; i < signing->header_count; i++)
        s3_add_header(list, signing->headers[i].name, signing->headers[i].value);
    s3_add_header(list, "X-Amz-Date", signature.date);
    s3_add_header(list, "X-Amz-Content-Sha256", signing->payload_hash);
    if (*keys->token)
        s3_add_header(list, "X-Amz-Security-Token", keys->token);
    s3_add_header(list, "Authorization", signature.authorization);
    s3_add_header(list, "Expect", ""); /* It would cost each upload a round trip. */
    free(signature.authorization);
}

const char *s3_parameter(struct arena *arena, const char *text)
{
    struct buffer escaped = {0};
    s3_escape(&escaped, bytes_of(text), false);
    text = arena_strdup(arena, buffer_string(&escaped));
    buffer_free(&escaped);
    return text;
}

const char *s3_key_of(const char *name)
{
    const char *slash = strchr(name, '/');
    return slash ? slash + 1 : "";
}
