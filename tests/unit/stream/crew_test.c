/* Members that join, leave, crash and miss answers, in a seeded order. */
#include "stream/crew.h"

#include <stdio.h>

#include "rig.h"

enum { CLIENTS = 6, TOPICS = 3, PARTITIONS_MAX = 16, REBALANCE_MS = 5000 };

struct client {
    char id[16];
    bool is_running;
    int32_t epoch;
    unsigned wanted;       /* a bit for each topic */
    unsigned told[TOPICS]; /* a bit for each partition, like the next */
    unsigned reads[TOPICS];
    bool repeats; /* sends all that it knows, as after a failure */
};

struct world {
    struct rig rig;
    struct crews crews;
    const char *assignor;
    uint64_t ids[TOPICS];
    uint8_t uuids[TOPICS][UUID_BYTES];
    int32_t counts[TOPICS];
    struct client clients[CLIENTS];
    unsigned born_count;
};

static const char *const names[TOPICS] = {"a", "b", "c"};

static void begin(struct world *world, const char *assignor)
{
    *world = (struct world){.assignor = assignor, .counts = {1, 5, 6}};
    rig_start(&world->rig, 1, 1 << 20);
    world->crews = (struct crews){.io = sim_io(world->rig.sim), .catalog = world->rig.catalog};
    for (int i = 0; i < TOPICS; i++) {
        world->ids[i] = rig_create(&world->rig, names[i], world->counts[i], NULL, NULL);
        const struct topic *topic = catalog_find_id(world->rig.catalog, world->ids[i]);
        memcpy(world->uuids[i], topic->uuid, UUID_BYTES);
        topic_release(topic);
    }
}

static void end(struct world *world)
{
    crews_free(&world->crews);
    rig_finish(&world->rig);
}

static void hear(struct world *world, struct client *client, const struct crew_answer *answer)
{
    client->epoch = answer->member->epoch;
    for (int i = 0; answer->tells_partitions && i < TOPICS; i++) {
        const struct crew_topic *topic = map_get(&answer->crew->topics, MAP_KEY(world->uuids[i]));
        client->told[i] = 0;
        for (int32_t j = 0; topic && j < topic->seat_count; j++)
            client->told[i] |= (unsigned)seat_is_assigned(&topic->seats[j], answer->member) << j;
        client->reads[i] |= client->told[i];
    }
}

static enum crew_status beat(struct world *world, struct client *client, bool is_heard)
{
    struct bytes wanted[TOPICS];
    int32_t partitions[TOPICS][PARTITIONS_MAX];
    struct crew_claim claims[TOPICS];
    struct crew_beat sent = {.group = bytes_of("g"),
                             .member_id = bytes_of(client->id),
                             .epoch = client->epoch,
                             .names = wanted,
                             .claims = claims,
                             .claim_count = TOPICS,
                             .assignor = bytes_of(world->assignor),
                             .rebalance_ms = client->repeats || !client->epoch ? REBALANCE_MS : -1};
    for (int i = 0; i < TOPICS; i++) {
        if (client->wanted & 1U << i)
            wanted[sent.name_count++] = bytes_of(names[i]);
        claims[i] = (struct crew_claim){world->uuids[i], partitions[i], 0};
        for (int32_t j = 0; j < PARTITIONS_MAX; j++)
            if (client->reads[i] & 1U << j)
                partitions[i][claims[i].count++] = j;
    }
    struct crew_answer answer;
    crew_beat(&world->crews, &sent, &answer);
    client->repeats = !is_heard;
    if (is_heard && answer.member) {
        hear(world, client, &answer);
    } else if (is_heard) {
        client->epoch = CREW_JOINING;
        memset(client->told, 0, sizeof client->told);
        memset(client->reads, 0, sizeof client->reads);
    }
    return answer.status;
}

static void give_up(struct client *client)
{
    memcpy(client->reads, client->told, sizeof client->reads);
}

static void start(struct world *world, struct client *client, unsigned wanted)
{
    *client = (struct client){.is_running = true, .wanted = wanted};
    snprintf(client->id, sizeof client->id, "m%u", world->born_count++);
}

static void assert_no_two_read_one(const struct world *world)
{
    for (int i = 0; i < TOPICS; i++) {
        unsigned read = 0;
        for (const struct client *client = world->clients; client < world->clients + CLIENTS;
             client++) {
            assert_int_equal(read & client->reads[i], 0);
            read |= client->reads[i];
        }
    }
}

/* Long enough for the sessions of crashed members to end. */
static void settle(struct world *world)
{
    for (int round = 0; round < 60; round++) {
        for (struct client *client = world->clients; client < world->clients + CLIENTS; client++) {
            give_up(client);
            if (client->is_running)
                beat(world, client, true);
            assert_no_two_read_one(world);
        }
        sim_advance(world->rig.sim, 1000);
        crews_tick(&world->crews);
    }
}

static int load_of(const struct client *client)
{
    int load = 0;
    for (int i = 0; i < TOPICS; i++)
        load += __builtin_popcount(client->reads[i]);
    return load;
}

static void assert_shared_fairly(const struct world *world)
{
    bool is_uniform = strcmp(world->assignor, "uniform") == 0;
    const struct client *last = world->clients + CLIENTS;
    for (int i = 0; i < TOPICS; i++) {
        unsigned read = 0;
        bool is_wanted = false;
        for (const struct client *a = world->clients; a < last; a++) {
            read |= a->reads[i];
            is_wanted |= a->wanted >> i & 1;
            assert_true(!a->reads[i] || a->wanted >> i & 1);
            for (const struct client *b = world->clients; a->reads[i] && b < last; b++)
                if (b->wanted >> i & 1)
                    assert_true(is_uniform ? load_of(a) <= load_of(b) + 1
                                           : __builtin_popcount(a->reads[i]) <=
                                                 __builtin_popcount(b->reads[i]) + 1);
        }
        assert_int_equal(read, is_wanted ? (1U << world->counts[i]) - 1 : 0);
    }
}

static void act(struct world *world, uint64_t *seed)
{
    struct client *client = &world->clients[test_random(seed) % CLIENTS];
    uint64_t choice = test_random(seed) % 100;
    unsigned wanted = test_random(seed) % (1 << TOPICS);
    int topic = (int)(wanted % TOPICS);
    if (!client->is_running) {
        if (choice < 20)
            start(world, client, wanted);
    } else if (choice < 3) {
        client->epoch = CREW_LEAVING;
        if (choice > 0)
            beat(world, client, true);
        *client = (struct client){0};
    } else if (choice < 7) {
        client->wanted = wanted;
    } else if (choice == 7 && world->counts[topic] < PARTITIONS_MAX) {
        struct error err;
        assert_ok(catalog_grow(world->rig.catalog, world->ids[topic], ++world->counts[topic], &err),
                  &err);
    } else if (choice < 40) {
        give_up(client);
    } else {
        /* A missed answer alone never costs a member its place. */
        assert_int_equal(beat(world, client, choice < 90), CREW_OK);
    }
}

static void no_partition_has_two_readers_and_all_end_with_one(void **state)
{
    (void)state;
    for (uint64_t round = 1; round <= 20; round++) {
        struct world world;
        uint64_t seed = round;
        begin(&world, round % 3 ? "uniform" : "range");
        for (int step = 1; step <= 2000; step++) {
            act(&world, &seed);
            assert_no_two_read_one(&world);
            if (step % 200 == 0) {
                settle(&world);
                assert_shared_fairly(&world);
            }
        }
        end(&world);
    }
}

static void a_newcomer_moves_only_its_own_share(void **state)
{
    (void)state;
    struct world world;
    begin(&world, "uniform");
    for (int count = 1; count <= CLIENTS; count++) {
        struct world before = world;
        start(&world, &world.clients[count - 1], 7);
        settle(&world);
        for (int i = 0; i < count - 1; i++)
            for (int topic = 0; topic < TOPICS; topic++)
                assert_int_equal(world.clients[i].reads[topic] & ~before.clients[i].reads[topic],
                                 0);
        assert_int_equal(load_of(&world.clients[count - 1]), 12 / count);
    }
    end(&world);
}

static void a_member_that_keeps_what_is_recalled_is_put_out(void **state)
{
    (void)state;
    struct world world;
    struct client *slow = &world.clients[0], *other = &world.clients[1];
    begin(&world, "uniform");
    start(&world, slow, 7);
    settle(&world);
    int32_t epoch = slow->epoch;
    start(&world, other, 7);
    beat(&world, other, true);
    beat(&world, slow, true);
    const struct crew *crew = map_get(&world.crews.by_name, bytes_of("g"));
    assert_int_equal(crew_check_commit(crew, bytes_of(slow->id), epoch), CREW_OK);
    assert_int_equal(crew_check_commit(crew, bytes_of(slow->id), epoch + 1), CREW_WRONG_EPOCH);
    sim_advance(world.rig.sim, REBALANCE_MS + 1);
    crews_tick(&world.crews);
    assert_int_equal(crew_check_commit(crew, bytes_of(slow->id), epoch), CREW_UNKNOWN_MEMBER);
    assert_int_equal(beat(&world, slow, true), CREW_UNKNOWN_MEMBER);
    beat(&world, other, true);
    assert_int_equal(load_of(other), 12);
    end(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_partition_has_two_readers_and_all_end_with_one),
        cmocka_unit_test(a_newcomer_moves_only_its_own_share),
        cmocka_unit_test(a_member_that_keeps_what_is_recalled_is_put_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
