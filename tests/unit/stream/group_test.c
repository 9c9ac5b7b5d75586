#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "stream/group.h"

enum { SESSION_MS = 10000, REBALANCE_MS = 30000 };

static int64_t clock_ms;
static uint64_t seed;
static struct coordinator coordinator;

static int64_t read_clock(struct io *io)
{
    (void)io;
    return clock_ms;
}

static void fill_random(struct io *io, void *out, size_t size)
{
    (void)io;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)test_random(&seed);
}

static int set_up(void **state)
{
    (void)state;
    static struct io io = {.steady_ms = read_clock, .random = fill_random};
    coordinator = (struct coordinator){.io = &io};
    clock_ms = 1000;
    seed = 1;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    coordinator_free(&coordinator);
    return 0;
}

static void pass(int64_t ms)
{
    clock_ms += ms;
    coordinator_tick(&coordinator);
}

/* A consumer, with what it was last told. Its protocols are letters. */
struct client {
    struct group_waiter waiter;
    const char *instance;
    const char *protocols;
    struct bytes metadata;
    bool old;

    bool waiting;
    enum group_status status;
    char id[320];
    int32_t generation;
    char protocol;
    bool leads;
    bool skips;
    char assignment[320];
};

static void on_answer(struct group_waiter *waiter, const struct group_answer *answer)
{
    struct client *client = (struct client *)waiter;
    assert_true(client->waiting);
    client->waiting = false;
    client->status = answer->status;
    if (answer->status == GROUP_OK || answer->status == GROUP_MEMBER_ID_REQUIRED)
        memmove(client->id, answer->member_id.data, answer->member_id.size);
    if (answer->status != GROUP_OK)
        return;
    client->generation = answer->group->generation;
    client->protocol = (char)answer->group->protocol.data[0];
    client->leads = bytes_equal(answer->leader_id, answer->member_id);
    client->skips = answer->skip_assignment;
    snprintf(client->assignment, sizeof client->assignment, "%s",
             answer->assignment.data ? (const char *)answer->assignment.data : "");
}

static struct group_caller *caller_of(const struct client *client)
{
    static struct group_caller caller;
    caller = (struct group_caller){bytes_of("g"), bytes_of(client->id),
                                   .generation = client->generation};
    if (client->instance)
        caller.instance_id = bytes_of(client->instance);
    return &caller;
}

static void join_once(struct client *client)
{
    const char *letters = client->protocols ? client->protocols : "r";
    struct group_pair protocols[4];
    for (size_t i = 0; letters[i]; i++)
        protocols[i] = (struct group_pair){bytes_make(letters + i, 1), client->metadata};
    struct group_join request = {.caller = *caller_of(client),
                                 .client_id = bytes_of("c"),
                                 .session_ms = SESSION_MS,
                                 .rebalance_ms = REBALANCE_MS,
                                 .protocol_type = bytes_of("consumer"),
                                 .protocols = protocols,
                                 .protocol_count = strlen(letters),
                                 .id_required = !client->old,
                                 .can_skip_assignment = !client->old};
    client->waiter.done = on_answer;
    client->waiting = true;
    group_join(&coordinator, &request, &client->waiter);
}

static void join(struct client *client)
{
    join_once(client);
    if (!client->waiting && client->status == GROUP_MEMBER_ID_REQUIRED)
        join_once(client);
}

/* As a leader, assigns each member its own id. */
static void sync_client(struct client *client)
{
    struct group_pair assignments[64];
    struct group_sync request = {.caller = *caller_of(client), .assignments = assignments};
    const struct group *group = map_get(&coordinator.groups, bytes_of("g"));
    for (size_t i = 0; client->leads && group && i < group->members.count; i++) {
        struct bytes id = group->members.entries[i].key;
        assignments[request.assignment_count++] = (struct group_pair){id, id};
    }
    client->waiting = true;
    group_sync(&coordinator, &request, &client->waiter);
}

static enum group_status heartbeat(const struct client *client)
{
    return group_heartbeat(&coordinator, caller_of(client));
}

static enum group_status commit(const struct client *client)
{
    return group_check_commit(&coordinator, caller_of(client));
}

static void assert_told(const struct client *client, enum group_status status)
{
    assert_false(client->waiting);
    assert_int_equal(client->status, status);
}

static void form(struct client *clients, size_t count)
{
    for (size_t i = 0; i < count; i++)
        join(&clients[i]);
    pass(GROUP_FIRST_REBALANCE_DELAY_MS);
    for (size_t i = count; i-- > 0;) {
        assert_told(&clients[i], GROUP_OK);
        sync_client(&clients[i]);
    }
    for (size_t i = 0; i < count; i++) {
        assert_told(&clients[i], GROUP_OK);
        assert_string_equal(clients[i].assignment, clients[i].id);
    }
}

static void test_members_that_start_together_join_once(void **state)
{
    (void)state;
    struct client clients[] = {{.protocols = "xab"}, {.protocols = "ba"}, {.protocols = "xba"}};
    form(clients, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(clients[i].generation, 1);
        assert_int_equal(clients[i].protocol, 'b');
        assert_int_equal(clients[i].leads, i == 0);
    }
    struct client stranger = {.protocols = "x"};
    join(&stranger);
    assert_told(&stranger, GROUP_WRONG_PROTOCOL);
    assert_int_equal(heartbeat(&clients[0]), GROUP_OK);
}

static void test_commits_succeed_until_the_sync_phase(void **state)
{
    (void)state;
    struct client outsider = {.generation = -1};
    assert_int_equal(commit(&outsider), GROUP_OK);
    struct client first = {0};
    struct client second = {0};
    form(&first, 1);
    assert_int_equal(commit(&outsider), GROUP_UNKNOWN_MEMBER);
    join(&second);
    assert_int_equal(heartbeat(&first), GROUP_REBALANCING);
    assert_int_equal(commit(&first), GROUP_OK);
    struct client stale = first;
    join(&first);
    assert_told(&second, GROUP_OK);
    assert_int_equal(commit(&stale), GROUP_WRONG_GENERATION);
    assert_int_equal(commit(&first), GROUP_REBALANCING);
    assert_int_equal(heartbeat(&first), GROUP_OK);
    sync_client(&first);
    assert_int_equal(commit(&second), GROUP_OK);
}

static void test_a_waiting_member_outlasts_its_session_and_a_late_one_goes(void **state)
{
    (void)state;
    struct client late = {0};
    struct client patient = {0};
    form(&late, 1);
    join(&patient);
    for (int waited_ms = 0; waited_ms < REBALANCE_MS; waited_ms += 5000) {
        assert_true(patient.waiting);
        assert_int_equal(heartbeat(&late), GROUP_REBALANCING);
        pass(5000);
    }
    assert_told(&patient, GROUP_OK);
    assert_true(patient.leads);
    assert_int_equal(heartbeat(&late), GROUP_UNKNOWN_MEMBER);
}

static void test_silence_and_leaving_rebalance_and_free_the_group(void **state)
{
    (void)state;
    struct client clients[2] = {0};
    form(clients, 2);
    pass(SESSION_MS - 1);
    assert_int_equal(heartbeat(&clients[1]), GROUP_OK);
    pass(1);
    assert_int_equal(heartbeat(&clients[0]), GROUP_UNKNOWN_MEMBER);
    assert_int_equal(heartbeat(&clients[1]), GROUP_REBALANCING);
    assert_int_equal(group_leave(&coordinator, caller_of(&clients[1])), GROUP_OK);
    assert_int_equal(coordinator.groups.count, 0);
    assert_int_equal(coordinator.bytes, 0);
}

static void test_a_leader_that_never_assigns_is_replaced(void **state)
{
    (void)state;
    struct client leader = {0};
    struct client follower = {0};
    join(&leader);
    join(&follower);
    pass(GROUP_FIRST_REBALANCE_DELAY_MS);
    sync_client(&follower);
    for (int waited_ms = 0; waited_ms < REBALANCE_MS; waited_ms += 5000) {
        assert_int_equal(heartbeat(&leader), GROUP_OK);
        pass(5000);
    }
    assert_told(&follower, GROUP_REBALANCING);
    join(&follower);
    assert_true(follower.leads);
}

static void test_only_news_or_the_leader_restarts_a_stable_group(void **state)
{
    (void)state;
    struct client clients[2] = {0};
    form(clients, 2);
    join(&clients[1]);
    assert_told(&clients[1], GROUP_OK);
    assert_int_equal(clients[1].generation, 1);
    clients[1].metadata = bytes_of("another topic");
    join(&clients[1]);
    assert_true(clients[1].waiting);
    join(&clients[0]);
    sync_client(&clients[0]);
    join(&clients[0]);
    assert_int_equal(heartbeat(&clients[1]), GROUP_REBALANCING);
    group_cancel(&coordinator, &clients[0].waiter);
    assert_told(&clients[0], GROUP_CANCELLED);
}

static void test_a_static_member_returns_without_a_rebalance(void **state)
{
    (void)state;
    struct client clients[] = {{.instance = "a"}, {.instance = "b"}};
    form(clients, 2);
    for (int old = 0; old < 2; old++) {
        struct client successor = {.instance = "a", .old = old};
        join(&successor);
        assert_told(&successor, GROUP_OK);
        assert_int_equal(successor.leads, !old);
        assert_int_equal(successor.skips, !old);
        sync_client(&successor);
        assert_string_equal(successor.assignment, clients[0].id);
        assert_int_equal(heartbeat(&clients[0]), GROUP_FENCED);
        assert_int_equal(heartbeat(&clients[1]), GROUP_OK);
    }
    assert_int_equal(group_leave(&coordinator, caller_of(&clients[0])), GROUP_FENCED);
    assert_int_equal(group_leave(&coordinator, caller_of(&(struct client){.instance = "a"})),
                     GROUP_OK);
    assert_int_equal(heartbeat(&clients[1]), GROUP_REBALANCING);
}

static void test_abandoned_joins_leave_nothing(void **state)
{
    (void)state;
    struct client old = {.old = true};
    join(&old);
    group_cancel(&coordinator, &old.waiter);
    assert_int_equal(coordinator.groups.count, 0);
    struct client invited = {0};
    join_once(&invited);
    pass(SESSION_MS);
    assert_int_equal(coordinator.groups.count, 0);
    join_once(&invited);
    assert_told(&invited, GROUP_UNKNOWN_MEMBER);
}

static void test_memory_is_bounded(void **state)
{
    (void)state;
    void *text = mem_zalloc(GROUPS_BYTES_MAX, 1);
    struct client first = {.metadata = bytes_make(text, GROUPS_BYTES_MAX / 2)};
    struct client second = first;
    form(&first, 1);
    join(&second);
    assert_told(&second, GROUP_FULL);
    join(&first);
    assert_told(&first, GROUP_OK);
    free(text);
}

/* What a real consumer does next. */
static void behave(struct client *client, bool *joined)
{
    if (client->waiting)
        return;
    if (client->status == GROUP_OK && *joined) {
        *joined = false;
        sync_client(client);
    } else if (client->status == GROUP_OK) {
        client->status = heartbeat(client);
    } else {
        if (client->status == GROUP_UNKNOWN_MEMBER || client->status == GROUP_FENCED)
            client->id[0] = '\0';
        *joined = true;
        join(client);
    }
}

static void restart_coordinator(void)
{
    const struct group *group = map_get(&coordinator.groups, bytes_of("g"));
    if (!group || group->members.count == 0 || group->generation == 0)
        return;
    struct buffer roster = {0};
    group_encode(group, &roster);
    coordinator_free(&coordinator);
    assert_true(group_restore(&coordinator, bytes_of("g"), buffer_bytes(&roster)));
    buffer_free(&roster);
}

static void test_after_any_trouble_the_group_settles(void **state)
{
    (void)state;
    enum { COUNT = 5 };
    struct client clients[COUNT] = {
        {.instance = "a"}, {.instance = "b", .old = true}, {.old = true}};
    bool joined[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++)
        clients[i].status = GROUP_UNKNOWN_MEMBER;
    for (int round = 0; round < 100; round++) {
        for (int step = 0; step < 100; step++) {
            size_t pick = test_random(&seed) % COUNT;
            struct client *client = &clients[pick];
            uint64_t action = test_random(&seed) % 16;
            if (action == 0)
                pass((int64_t)(test_random(&seed) % SESSION_MS));
            else if (action == 1)
                group_leave(&coordinator, caller_of(client));
            else if (action == 2 && client->waiting)
                group_cancel(&coordinator, &client->waiter);
            else if (action == 3 && !client->waiting)
                client->status = GROUP_UNKNOWN_MEMBER; /* It restarts. */
            else if (action == 4)
                restart_coordinator();
            else
                behave(client, &joined[pick]);
        }
        for (int second = 0; second < 60; second++) {
            pass(1000);
            for (size_t i = 0; i < COUNT; i++)
                behave(&clients[i], &joined[i]);
        }
        const struct group *group = map_get(&coordinator.groups, bytes_of("g"));
        assert_int_equal(group->state, GROUP_STABLE);
        assert_int_equal(group->members.count, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(commit(&clients[i]), GROUP_OK);
    }
}

static void test_a_roster_restores_the_group_with_new_sessions(void **state)
{
    (void)state;
    struct client clients[] = {{.protocols = "ab"}, {.protocols = "b", .instance = "i"}};
    form(clients, 2);
    struct buffer roster = {0};
    group_encode(map_get(&coordinator.groups, bytes_of("g")), &roster);
    size_t bytes = coordinator.bytes;
    assert_true(roster.size < bytes);
    coordinator_free(&coordinator);
    pass(100LL * SESSION_MS);

    for (size_t size = 0; size < roster.size; size++) {
        assert_false(group_restore(&coordinator, bytes_of("g"), bytes_make(roster.data, size)));
        assert_int_equal(coordinator.bytes, 0);
    }
    assert_true(group_restore(&coordinator, bytes_of("g"), buffer_bytes(&roster)));
    buffer_free(&roster);
    assert_int_equal(coordinator.bytes, bytes);
    pass(SESSION_MS - 1);
    assert_int_equal(heartbeat(&clients[0]), GROUP_OK);
    pass(1);
    assert_int_equal(commit(&clients[1]), GROUP_UNKNOWN_MEMBER);
    assert_int_equal(heartbeat(&clients[0]), GROUP_REBALANCING);
}

#define GROUP_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GROUP_TEST(test_members_that_start_together_join_once),
        GROUP_TEST(test_commits_succeed_until_the_sync_phase),
        GROUP_TEST(test_a_waiting_member_outlasts_its_session_and_a_late_one_goes),
        GROUP_TEST(test_silence_and_leaving_rebalance_and_free_the_group),
        GROUP_TEST(test_a_leader_that_never_assigns_is_replaced),
        GROUP_TEST(test_only_news_or_the_leader_restarts_a_stable_group),
        GROUP_TEST(test_a_static_member_returns_without_a_rebalance),
        GROUP_TEST(test_abandoned_joins_leave_nothing),
        GROUP_TEST(test_memory_is_bounded),
        GROUP_TEST(test_a_roster_restores_the_group_with_new_sessions),
        GROUP_TEST(test_after_any_trouble_the_group_settles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
