/* This program is also its own worker. */
#include "workers/workers.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"
#include "workers/channel.h"

static bool echo(void *context, struct bytes input, struct error *err)
{
    (void)context;
    return channel_write(input, err);
}

static bool refuse(void *context, struct bytes input, struct error *err)
{
    (void)context, (void)input;
    error_set(err, ERROR_FORBIDDEN, "no");
    return error_hint(err, "Ask nicely.");
}

static bool crash(void *context, struct bytes input, struct error *err)
{
    (void)context, (void)input, (void)err;
    _exit(7);
}

static bool babble(void *context, struct bytes input, struct error *err)
{
    (void)context, (void)input, (void)err;
    return write(CHANNEL_DESCRIPTOR, "not a frame", 11) > 0;
}

struct job {
    struct work work;
    struct buffer answer;
    bool is_done;
};

static uv_loop_t loop;
static struct workers *workers;
static char *folder;

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct job, work)->answer, piece.data, piece.size);
}

static void on_done(struct work *work)
{
    CONTAINER_OF(work, struct job, work)->is_done = true;
}

static void open_pool(const char *program)
{
    folder = test_folder_make();
    struct workers_options options = WORKERS_OPTIONS_DEFAULT;
    options.program = program;
    options.node_url = "unused";
    options.store_root = options.scratch_folder = folder;
    options.count_max = options.queue_max = 1;
    struct error err;
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_ok(workers_open(&loop, io_system(), &options, &workers, &err), &err);
}

static void close_pool(void)
{
    workers_close(workers);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    test_folder_remove(folder);
}

static bool submit(struct job *job, const char *kind, struct bytes input)
{
    *job = (struct job){.work = {.output = on_output, .done = on_done}};
    return workers_submit(workers, kind, input, &job->work, &job->work.error);
}

static enum error_code await(struct job *job)
{
    while (!job->is_done)
        uv_run(&loop, UV_RUN_ONCE);
    return job->work.error.code;
}

static void test_answers_and_errors_come_back(void **state)
{
    (void)state;
    open_pool(NULL);
    uint64_t seed = 1;
    struct buffer input = {0};
    while (input.size < WORK_INPUT_BYTES_MAX)
        store_le64(buffer_extend(&input, 8), test_random(&seed));
    struct job jobs[3];
    assert_true(submit(&jobs[0], "echo", buffer_bytes(&input)));
    assert_true(submit(&jobs[1], "refuse", bytes_of("")));
    assert_false(submit(&jobs[2], "echo", bytes_of("")));
    assert_int_equal(jobs[2].work.error.code, ERROR_UNAVAILABLE);

    assert_int_equal(await(&jobs[1]), ERROR_FORBIDDEN);
    assert_string_equal(jobs[1].work.error.message, "no");
    assert_string_equal(jobs[1].work.error.hint, "Ask nicely.");
    assert_int_equal(await(&jobs[0]), ERROR_NONE);
    assert_true(bytes_equal(buffer_bytes(&jobs[0].answer), buffer_bytes(&input)));
    buffer_free(&jobs[0].answer);
    buffer_free(&input);

    assert_true(submit(&jobs[0], "unknown", bytes_of("")));
    assert_int_equal(await(&jobs[0]), ERROR_UNSUPPORTED);
    close_pool();
}

static void test_a_broken_worker_is_replaced(void **state)
{
    (void)state;
    open_pool(NULL);
    struct job job;
    assert_true(submit(&job, "crash", bytes_of("")));
    assert_int_equal(await(&job), ERROR_IO);
    assert_non_null(strstr(job.work.error.message, "exited with status 7"));
    assert_true(submit(&job, "babble", bytes_of("")));
    assert_int_equal(await(&job), ERROR_IO);
    assert_true(submit(&job, "echo", bytes_of("")));
    assert_int_equal(await(&job), ERROR_NONE);
    close_pool();
}

static void test_a_missing_program_fails_the_work(void **state)
{
    (void)state;
    open_pool("/nonexistent/tarn");
    struct job job;
    assert_true(submit(&job, "echo", bytes_of("")));
    assert_int_equal(await(&job), ERROR_UNAVAILABLE);
    close_pool();
}

static void test_cancel_is_silent_and_close_fails_the_rest(void **state)
{
    (void)state;
    open_pool(NULL);
    struct job jobs[3];
    for (size_t i = 0; i < ARRAY_COUNT(jobs); i++) {
        assert_true(submit(&jobs[i], "echo", bytes_of("x")));
        work_pause(&jobs[i].work);
        uv_run(&loop, UV_RUN_NOWAIT);
        work_cancel(&jobs[0].work);
    }
    close_pool();
    assert_false(jobs[0].is_done);
    assert_int_equal(jobs[1].work.error.code, ERROR_UNAVAILABLE);
    assert_int_equal(jobs[2].work.error.code, ERROR_UNAVAILABLE);
}

static void test_work_from_a_dead_node_is_left_undone(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    static const char frame[] = "W\6\0\0\0crash";
    assert_int_equal(write(ends[0], frame, sizeof frame), sizeof frame);
    close(ends[0]);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], CHANNEL_DESCRIPTOR);
        execl("/proc/self/exe", "tarn", "worker", NULL);
        _exit(1);
    }
    close(ends[1]);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    static const struct work_kind kinds[] = {{"echo", echo, NULL},
                                             {"refuse", refuse, NULL},
                                             {"crash", crash, NULL},
                                             {"babble", babble, NULL}};
    struct error err;
    if (argc > 1 && strcmp(argv[1], "worker") == 0)
        return !channel_serve(kinds, ARRAY_COUNT(kinds), NULL, NULL, &err);
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_answers_and_errors_come_back),
        cmocka_unit_test(test_a_broken_worker_is_replaced),
        cmocka_unit_test(test_a_missing_program_fails_the_work),
        cmocka_unit_test(test_cancel_is_silent_and_close_fails_the_rest),
        cmocka_unit_test(test_work_from_a_dead_node_is_left_undone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
