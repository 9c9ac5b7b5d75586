#include "jobs/mirror/credentials.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/io.h"

#define REGISTRY_PREFIX "schema.registry."

enum { FILE_BYTES_MAX = 64 << 10 };

static const char *const kafka_names[] = {
    "client.id",
    "client.rack",
    "security.protocol",
    "enable.ssl.certificate.verification",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.crl.location",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.password",
    NULL,
};

static const char *const registry_names[] = {
    "basic.auth.user.info",
    "bearer.auth.token",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    NULL,
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static bool take_line(char *line, json_t *all)
{
    if (!*line || *line == '#')
        return true;
    const char *name = trim(strsep(&line, "="));
    bool has_prefix = strncmp(name, REGISTRY_PREFIX, strlen(REGISTRY_PREFIX)) == 0;
    name += has_prefix ? strlen(REGISTRY_PREFIX) : 0;
    bool is_for_kafka = !has_prefix && is_among(name, kafka_names);
    return line && (is_for_kafka || is_among(name, registry_names)) &&
           json_object_set_new(json_object_get(all, is_for_kafka ? "kafka" : "registry"), name,
                               json_string(trim(line))) == 0;
}

static bool read_lines(const char *path, struct buffer *text, json_t *all, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(err, ERROR_INVALID, "there is no file %s", path);
        return error_hint(err, "Put the config file on the node's machine.");
    }
    TRY(io_read_file(io_system(), path, FILE_BYTES_MAX, text, err));
    char *rest = buffer_string(text);
    for (int number = 1; rest; number++) {
        if (take_line(trim(strsep(&rest, "\n")), all))
            continue;
        error_set(err, ERROR_INVALID, "line %d of %s is no property that a mirror takes", number,
                  path);
        return error_hint(err, "Write NAME=VALUE, as in security.protocol=SASL_SSL. "
                               "docs/migration.md lists the names.");
    }
    return true;
}

bool credentials_read(const char *path, json_t **out, struct error *err)
{
    struct buffer text = {0};
    json_t *all = json_pack("{s:{}, s:{}}", "kafka", "registry");
    bool ok = !path || read_lines(path, &text, all, err);
    buffer_free(&text);
    if (ok)
        *out = all;
    else
        json_decref(all);
    return ok;
}
