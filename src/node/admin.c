#include "node/admin.h"

#include <stdlib.h>
#include <unistd.h>

#include "auth/users.h"
#include "base/log.h"
#include "node/folder.h"

#define PASSWORD_VARIABLE "TARN_ADMIN_PASSWORD"

enum { PASSWORD_FILE_BYTES_MAX = 64 << 10 };

bool admin_read_password(const char *path, struct buffer *out, struct error *err)
{
    out->size = 0;
    if (!io_read_file(io_system(), path, PASSWORD_FILE_BYTES_MAX, out, err))
        return error_wrap(err, "the password's file");
    out->size = strcspn(buffer_string(out), "\r\n");
    return true;
}

bool admin_create_first(struct auth *auth, const struct node_config *config, struct error *err)
{
    const char *given = getenv(PASSWORD_VARIABLE);
    const char *path = config->admin_password_file;
    if (auth_is_required(auth) || (!path && !given))
        return true;
    struct buffer file = {0};
    bool ok = (!path || admin_read_password(path, &file, err)) &&
              users_add_first(auth, config->admin_user ? config->admin_user : "",
                              path ? buffer_string(&file) : given, err);
    buffer_free(&file);
    if (!ok)
        return error_wrap(err, "%s", path ? "admin.password-file" : PASSWORD_VARIABLE);
    log_info("made the first user, \"%s\", who is an administrator", config->admin_user);
    return true;
}

/* Opening a folder would make it. */
static bool check_exists(const char *data, struct error *err)
{
    char *path = mem_printf("%s/metastore.db", data);
    bool exists = access(path, F_OK) == 0;
    free(path);
    if (exists)
        return true;
    error_set(err, ERROR_NOT_FOUND, "\"%s\" is not a data folder that this user can open", data);
    return error_hint(err, "Give the node's --data, as the user that it runs as.");
}

bool admin_reset_password(const char *data, const char *name, const char *password,
                          struct error *err)
{
    TRY(check_exists(data, err));
    const struct runtime runtime = {.io = io_system()};
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct data_folder folder;
    struct auth *auth = NULL;
    bool ok = data_folder_open(runtime.io, data, &folder, err) &&
              auth_open(&runtime, (struct facts){folder.metastore, &lock}, &auth, err) &&
              users_set_password(auth, name, password, err);
    if (!ok && err->code == ERROR_CONFLICT)
        error_format_hint(err, "Stop the node first, or leave out --data to ask it.");
    auth_close(auth);
    data_folder_close(&folder);
    return ok;
}
