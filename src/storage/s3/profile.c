#include "storage/s3/profile.h"

#include <ctype.h>

#include "storage/s3/internal.h"

#define SPACES " \t\r"

enum { FILE_BYTES_MAX = 4 << 20 };

/* Later lines come first, so they win. A section itself has a line with an empty key. */
struct profile_line {
    const char *section, *key, *value;
    struct profile_line *next;
};

static char *trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t size = strlen(text); size > 0 && strchr(SPACES, text[size - 1]);)
        text[--size] = '\0';
    return text;
}

static void add_line(struct profiles *profiles, const char *section, const char *key,
                     const char *value)
{
    struct profile_line *line = arena_alloc(&profiles->arena, 1, sizeof *line);
    *line = (struct profile_line){section, key, value, profiles->lines};
    profiles->lines = line;
}

/* A profile's section goes by its name, and any other by "KIND NAME". */
static const char *section_name(struct arena *arena, char *line, bool is_config)
{
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    if (!is_config || strcmp(name, "default") == 0)
        return name;
    const char *kind = strsep(&name, SPACES);
    name = name ? trim(name) : "";
    if (*name == '"')
        name = arena_copy(arena, name + 1, strcspn(name + 1, "\""));
    return strcmp(kind, "profile") == 0 ? name : arena_printf(arena, "%s %s", kind, name);
}

static void parse(struct profiles *profiles, char *text, bool is_config)
{
    const char *section = NULL;
    const char *parent = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        bool is_indented = *line == ' ' || *line == '\t';
        char *value = trim(line);
        if (*value == '[') {
            section = section_name(&profiles->arena, value, is_config);
            parent = NULL;
            add_line(profiles, section, "", "");
        } else if (section && *value != '#' && *value != ';' && strchr(value, '=')) {
            const char *key = trim(strsep(&value, "="));
            value = trim(value);
            if (is_indented && parent)
                key = arena_printf(&profiles->arena, "%s.%s", parent, key);
            else
                parent = *value ? NULL : key;
            add_line(profiles, section, key, value);
        }
    }
}

static bool read_file(struct io *io, struct profiles *profiles, const char *variable,
                      const char *name, struct error *err)
{
    const char *home = s3_variable("HOME");
    const char *path = s3_variable(variable);
    if (!path && !home)
        return true;
    if (!path)
        path = arena_printf(&profiles->arena, "%s/.aws/%s", home, name);
    else if (home && strncmp(path, "~/", 2) == 0)
        path = arena_printf(&profiles->arena, "%s%s", home, path + 1);
    struct buffer text = {0};
    bool ok = io_read_file(io, path, FILE_BYTES_MAX, &text, err);
    if (ok)
        parse(profiles, arena_strdup(&profiles->arena, buffer_string(&text)),
              strcmp(name, "config") == 0);
    buffer_free(&text);
    /* A service often runs with the HOME of another user, which it may not enter. */
    return ok || err->code == ERROR_NOT_FOUND || (!s3_variable(variable) && err->code == ERROR_IO);
}

bool profiles_read(struct io *io, struct profiles *out, struct error *err)
{
    *out = (struct profiles){0};
    return read_file(io, out, "AWS_CONFIG_FILE", "config", err) &&
           read_file(io, out, "AWS_SHARED_CREDENTIALS_FILE", "credentials", err);
}

void profiles_free(struct profiles *profiles)
{
    arena_free(&profiles->arena);
}

const char *profile_chosen(void)
{
    return s3_variable("AWS_PROFILE") ? s3_variable("AWS_PROFILE") : "default";
}

static const char *find(const struct profiles *profiles, const char *section, const char *key)
{
    for (const struct profile_line *line = profiles->lines; line; line = line->next)
        if (strcmp(line->section, section) == 0 && strcasecmp(line->key, key) == 0)
            return line->value;
    return NULL;
}

bool profile_exists(const struct profiles *profiles, const char *profile)
{
    return find(profiles, profile, "") != NULL;
}

const char *profile_value(const struct profiles *profiles, const char *profile, const char *key)
{
    const char *value = find(profiles, profile, key);
    return value && *value ? value : NULL;
}

const char *profile_endpoint(struct profiles *profiles, const char *service)
{
    if (s3_variable_is_true("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))
        return NULL;
    struct arena *arena = &profiles->arena;
    char *variable = arena_printf(arena, "AWS_ENDPOINT_URL_%s", service);
    for (char *at = variable; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *services = profile_value(profiles, profile_chosen(), "services");
    const char *url = s3_variable(variable);
    if (!url)
        url = s3_variable("AWS_ENDPOINT_URL");
    if (!url && services)
        url = profile_value(profiles, arena_printf(arena, "services %s", services),
                            arena_printf(arena, "%s.endpoint_url", service));
    return url ? url : profile_value(profiles, profile_chosen(), "endpoint_url");
}
