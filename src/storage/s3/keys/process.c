/* Keys that a profile's credential_process prints. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/s3/keys/sources.h"

enum { TIME_LIMIT_MS = 60000, POLL_MS = 10, READ_BYTES = 4096 };

/* The command is the user's own line of shell. What it says on standard error may be secret. */
static int spawn(const char *command, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int number = posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

/* Takes what the pipe holds now, and stops watching it at its end. */
static void drain(struct pollfd *pipe, int wait_ms, struct buffer *out)
{
    while (out->size <= KEYS_ANSWER_BYTES_MAX && poll(pipe, 1, wait_ms) > 0) {
        ssize_t count = read(pipe->fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (count > 0)
            out->size += (size_t)count;
        else if (count == 0)
            pipe->fd = -1;
        wait_ms = 0;
    }
}

static bool await(struct s3_client *client, pid_t pid, int input, struct buffer *out,
                  struct error *err)
{
    struct pollfd pipe = {.fd = input, .events = POLLIN};
    int64_t started_ms = client->io->steady_ms(client->io);
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        drain(&pipe, POLL_MS, out);
        if (out->size > KEYS_ANSWER_BYTES_MAX || s3_is_out_of_patience(client, started_ms) ||
            client->io->steady_ms(client->io) - started_ms > TIME_LIMIT_MS) {
            kill(-pid, SIGKILL);
            waitpid(pid, NULL, 0);
            return error_set(err, ERROR_UNAVAILABLE, "it took too long, or printed too much");
        }
    }
    drain(&pipe, 0, out);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        return true;
    error_set(err, ERROR_IO, "it failed with status %d",
              WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return error_hint(err, "Run it by hand, as the node's user, to see why.");
}

bool process_keys(struct search *search, const char *command, struct s3_keys *out,
                  struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(err, errno, "cannot make a pipe");
    pid_t pid = 0;
    struct buffer output = {0};
    int number = spawn(command, ends[1], &pid);
    close(ends[1]);
    bool ok = (number == 0 || error_errno(err, number, "cannot start /bin/sh")) &&
              await(search->client, pid, ends[0], &output, err) &&
              keys_parse(buffer_string(&output), out, err);
    close(ends[0]);
    buffer_free(&output);
    return ok || error_wrap(err, "credential_process");
}
