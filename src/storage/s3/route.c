/* Where a bucket's requests go. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "storage/s3/internal.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

enum { LABEL_BYTES_MIN = 3, LABEL_BYTES_MAX = 63, REGIONS_MAX = 1024 };

bool s3_is_region(const char *text)
{
    size_t size = strspn(text, LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    return size > 0 && size < S3_REGION_BYTES && !text[size];
}

bool s3_learn_region(struct s3_client *client, const char *bucket, const char *region)
{
    pthread_mutex_lock(&client->mutex);
    bool ok = s3_is_region(region) && client->regions.count < REGIONS_MAX;
    if (ok)
        free(map_put(&client->regions, bytes_of(bucket), mem_strdup(region)));
    pthread_mutex_unlock(&client->mutex);
    return ok;
}

const char *s3_domain(const char *region)
{
    return strncmp(region, "cn-", strlen("cn-")) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}

char *s3_url_host(const char *url)
{
    CURLU *parts = curl_url();
    char *host = NULL;
    if (parts && curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parts, CURLUPART_HOST, &host, 0);
    char *copy = mem_strdup(host ? host : "");
    curl_free(host);
    curl_url_cleanup(parts);
    return copy;
}

static bool is_within(const char *host, const char *domain)
{
    size_t size = strlen(host);
    size_t tail = strlen(domain);
    return size >= tail && strcasecmp(host + size - tail, domain) == 0 &&
           (size == tail || host[size - tail - 1] == '.');
}

bool s3_url_is_loopback(const char *url)
{
    char *host = s3_url_host(url);
    uint8_t address[4];
    bool is_loopback = is_within(host, "localhost") || strcmp(host, "[::1]") == 0 ||
                       (inet_pton(AF_INET, host, address) == 1 && address[0] == 127);
    free(host);
    return is_loopback;
}

/* OSS and COS refuse a bucket in the path. A store on a team's own machines seldom has the
 * wildcard name that the other style needs. */
static bool prefers_virtual(const char *endpoint)
{
    static const char *const domains[] = {"amazonaws.com", "amazonaws.com.cn", "aliyuncs.com",
                                          "myqcloud.com", "tencentcos.cn"};
    char *host = s3_url_host(endpoint);
    bool found = false;
    for (size_t i = 0; i < ARRAY_COUNT(domains); i++)
        found |= is_within(host, domains[i]);
    free(host);
    return found;
}

static bool is_path_style(const struct s3_client *client, const char *bucket)
{
    if (strcmp(client->addressing, "auto") != 0)
        return strcmp(client->addressing, "path") == 0;
    /* A name with a dot would not match the service's certificate. */
    size_t size = strspn(bucket, LOWER_CASE_AND_DIGITS "-");
    bool is_label = !bucket[size] && size >= LABEL_BYTES_MIN && size <= LABEL_BYTES_MAX;
    return !is_label || (client->endpoint && !prefers_virtual(client->endpoint));
}

void s3_route(struct s3 *s3, const char *bucket, struct s3_route *out)
{
    struct s3_client *client = s3_client_of(s3);
    *out = (struct s3_route){.endpoint = client->endpoint,
                             .is_path_style = is_path_style(client, bucket),
                             .encryption = client->encryption,
                             .kms_key = client->kms_key};
    pthread_mutex_lock(&client->mutex);
    const char *learnt = map_get(&client->regions, bytes_of(bucket));
    snprintf(out->region, sizeof out->region, "%s", learnt ? learnt : client->region);
    pthread_mutex_unlock(&client->mutex);

    const char *label = out->is_path_style ? "" : bucket;
    const char *dot = out->is_path_style ? "" : ".";
    if (client->endpoint) {
        const char *host = strstr(client->endpoint, "://") + strlen("://");
        snprintf(out->origin, sizeof out->origin, "%.*s%s%s%s", (int)(host - client->endpoint),
                 client->endpoint, label, dot, host);
    } else {
        snprintf(out->origin, sizeof out->origin, "https://%s%ss3%s%s.%s.%s", label, dot,
                 client->is_fips ? "-fips" : "", client->is_dual_stack ? ".dualstack" : "",
                 out->region, s3_domain(out->region));
    }
}
