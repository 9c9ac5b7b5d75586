"""SASL, and grants on every Kafka call."""

import base64
import hashlib
import hmac
import struct

import kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from kafka.protocol.data_container import DataContainer

from harness import wait_until
from harness.clients import java_tool
from harness.security import add_user, grant, password_of, revoke, secure
from harness.tls import TlsNode
from integration.kafka_wire import Wire, batch, fetch_fields, frame, message_class, produce_fields, records_of

TOPIC, GROUP, CLUSTER, TRANSACTION, AUTHENTICATION = 29, 30, 31, 53, 58
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
SECRET = "web.secret"


def log_in(user):
    wire = Wire(user)
    assert authenticate(wire, "PLAIN", f"\0{user.user}\0{user.token}").error_code == 0
    return wire


def authenticate(wire, mechanism, message):
    assert wire.call("SaslHandshake", 1, mechanism=mechanism).error_code == 0
    return wire.call("SaslAuthenticate", 2, auth_bytes=message.encode())


def scram(wire, name, password, method="sha256", nonce_prefix=""):
    """The client's side, after RFC 5802. Gives the last answer."""
    bare = f"n={name},r=mine"
    challenge = authenticate(wire, f"SCRAM-SHA-{method[3:]}", f"n,,{bare}").auth_bytes.decode()
    fields = dict(field.split("=", 1) for field in challenge.split(","))
    salted = hashlib.pbkdf2_hmac(method, password.encode(), base64.b64decode(fields["s"]), int(fields["i"]))
    key = hmac.digest(salted, b"Client Key", method)
    last = f"c=biws,r={nonce_prefix}{fields['r']}"
    signature = hmac.digest(hashlib.new(method, key).digest(), f"{bare},{challenge},{last}".encode(), method)
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True))).decode()
    return wire.call("SaslAuthenticate", 2, auth_bytes=f"{last},p={proof}".encode())


def codes(value):
    """Every error code in an answer, at any depth."""
    if isinstance(value, list):
        return set().union(*map(codes, value))
    fields = type(value).fields if isinstance(value, DataContainer) else {}
    found = {getattr(value, name) for name in fields if name.endswith("error_code")}
    return found.union(*(codes(getattr(value, name)) for name in fields))


@pytest.fixture
def admin(node):
    return secure(node)


# ---- Every API ----


def calls(topic=SECRET, group="g", transaction="x"):
    """For each API and way to be denied: the request's fields, and the code for a user who may not."""
    partition = [{"name": topic, "partitions": [{"partition_index": 0}]}]
    indexes = [{"name": topic, "partition_indexes": [0]}]
    resource = {"resource_type": 2, "resource_name": topic}
    setting = {"resources": [resource | {"configs": [{"name": "retention.ms", "value": "1000"}]}]}
    producer = {"transactional_id": transaction, "producer_id": 0, "producer_epoch": 0}
    adding = {f"v3_and_below_{name}": value for name, value in producer.items()}
    adding["v3_and_below_topics"] = [{"name": topic, "partitions": [0]}]
    commit = {"group_id": group, "topics": partition}
    fetch = {"group_id": group, "topics": indexes, "groups": [{"group_id": group, "topics": indexes}]}
    join = {"session_timeout_ms": 10000, "protocol_type": "consumer", "protocols": [{"name": "range"}]}
    return {
        TOPIC: {
            "Produce": produce_fields(topic, batch(b"{}")),
            "Fetch": fetch_fields(topic),
            "ListOffsets": {"topics": partition},
            "Metadata": {"topics": [{"name": topic}]},
            "OffsetCommit": commit,
            "OffsetFetch": fetch,
            "CreateTopics": {"topics": [{"name": topic, "num_partitions": 1, "replication_factor": 1}]},
            "DeleteTopics": {"topic_names": [topic], "topics": [{"name": topic}]},
            "DeleteRecords": {
                "topics": [{"name": topic, "partitions": [{"partition_index": 0, "offset": 1}]}]
            },
            "OffsetForLeaderEpoch": {"topics": [{"topic": topic, "partitions": [{"partition": 0}]}]},
            "AddPartitionsToTxn": adding,
            "TxnOffsetCommit": producer | commit,
            "DescribeConfigs": {"resources": [resource]},
            "AlterConfigs": setting,
            "IncrementalAlterConfigs": setting,
            "CreatePartitions": {"topics": [{"name": topic, "count": 2}]},
            "DescribeProducers": {"topics": indexes},
        },
        GROUP: {
            "OffsetCommit": commit,
            "OffsetFetch": fetch,
            "FindCoordinator": {"key": group, "coordinator_keys": [group]},
            "JoinGroup": {"group_id": group} | join,
            "Heartbeat": {"group_id": group},
            "LeaveGroup": {"group_id": group, "members": [{"member_id": "m"}]},
            "SyncGroup": {"group_id": group},
            "DescribeGroups": {"groups": [group]},
            "AddOffsetsToTxn": producer | {"group_id": group},
            "TxnOffsetCommit": producer | commit,
            "DeleteGroups": {"groups_names": [group]},
            "OffsetDelete": commit,
        },
        TRANSACTION: {
            "InitProducerId": {"transactional_id": transaction, "transaction_timeout_ms": 60000},
            "AddPartitionsToTxn": adding,
            "AddOffsetsToTxn": producer | {"group_id": group},
            "EndTxn": producer,
            "TxnOffsetCommit": producer | commit,
            "DescribeTransactions": {"transactional_ids": [transaction]},
        },
    }


BEFORE_LOGIN = ["ApiVersions", "SaslHandshake", "SaslAuthenticate"]
# These show a user only its own, or nothing about any topic.
LISTS = ["ListGroups", "ListTransactions", "ListPartitionReassignments", "DescribeCluster"]
CREW_HEARTBEAT, CREW_DESCRIBE = 68, 69  # The encoder lacks them.


def key_of(api):
    return message_class(f"{api}Request").API_KEY


def advertised(node):
    answer = Wire(node).call("ApiVersions", 3)
    return {each.api_key: range(each.min_version, each.max_version + 1) for each in answer.api_keys}


def raw_frame(key, version, body=b""):
    return struct.pack(">ihhih", 10 + len(body), key, version, 0, -1) + body


def crew_code(wire, key, group, topic=SECRET):
    def text(value):
        return bytes([len(value) + 1]) + value.encode()

    beat = text(group) + text("m") + struct.pack(">ibbi", 0, 0, 0, 1000) + b"\2" + text(topic) + b"\0\0\1"
    body = beat if key == CREW_HEARTBEAT else b"\2" + text(group) + b"\0"
    wire.socket.sendall(raw_frame(key, 1, b"\0" + body + b"\0"))
    return struct.unpack_from(">h", wire.next_frame(), 9 if key == CREW_HEARTBEAT else 10)[0]


def begin_work(wire, topic, group, transaction):
    """Leaves the group an offset of 1, and the transaction open. Gives the producer."""
    partitions = [{"partition_index": 0, "committed_offset": 1}]
    commit = wire.call("OffsetCommit", 8, group_id=group, topics=[{"name": topic, "partitions": partitions}])
    begun = wire.call("InitProducerId", 4, transactional_id=transaction, transaction_timeout_ms=600000)
    adding = calls(topic, group, transaction)[TRANSACTION]["AddPartitionsToTxn"]
    added = wire.call("AddPartitionsToTxn", 3, **adding | {"v3_and_below_producer_id": begun.producer_id})
    assert codes([commit, begun, added]) == {0}
    return {"transactional_id": transaction, "producer_id": begun.producer_id, "producer_epoch": 0}


def test_no_api_answers_without_credentials_or_after_wrong_ones(admin):
    for key, versions in advertised(admin).items():
        if key in map(key_of, BEFORE_LOGIN):
            continue
        named = [
            (api, fields) for kind in calls().values() for api, fields in kind.items() if key_of(api) == key
        ]
        api, fields = named[0] if named else (next((api for api in LISTS if key_of(api) == key), None), {})
        request = frame(api, versions[-1], **fields) if api else raw_frame(key, versions[-1])
        wire = Wire(admin)
        wire.socket.sendall(request)
        assert wire.next_frame() is None, key

        wire = Wire(admin)
        assert wire.call("SaslHandshake", 1, mechanism="OAUTHBEARER").error_code == 0
        wire.socket.sendall(frame("SaslAuthenticate", 2, auth_bytes=b"n,,\1auth=Bearer no\1\1") + request)
        assert wire.receive("SaslAuthenticate", 2).error_code == AUTHENTICATION
        assert wire.next_frame() is None, key
    assert admin.log().count("without logging in") == len(advertised(admin)) - len(BEFORE_LOGIN)


def test_every_version_of_every_api_denies_too_few_grants(admin):
    spans = advertised(admin)
    tried = {api for kind in calls().values() for api in kind} | {*BEFORE_LOGIN, *LISTS}
    assert {*map(key_of, tried), CREW_HEARTBEAT, CREW_DESCRIBE} == set(spans), "add the new API to calls()"

    admin.produce(SECRET, [{"n": 1}])
    admin.create("mine.t")
    owner = log_in(add_user(admin, "ada", "admin web.*"))
    producer = begin_work(owner, SECRET, "hers", "hers")
    wire = log_in(add_user(admin, "bob", "admin mine.*"))
    begin_work(wire, "mine.t", "g", "x")
    ways = {
        TOPIC: calls(),
        GROUP: calls("mine.t", group="hers"),
        TRANSACTION: calls("mine.t", transaction="hers"),
    }
    for code, way in ways.items():
        for api, fields in way[code].items():
            for version in spans[key_of(api)]:
                answer = wire.call(api, version, **fields)
                assert codes(answer) - {0} == {code}, (api, version, answer)
    assert TOPIC in codes(wire.call("OffsetDelete", 0, **calls()[GROUP]["OffsetDelete"]))
    assert TOPIC in codes(wire.call("Fetch", 12, **fetch_fields("web.missing")))
    assert crew_code(wire, CREW_HEARTBEAT, "g") == TOPIC
    assert (
        crew_code(wire, CREW_HEARTBEAT, "hers", "mine.t") == crew_code(wire, CREW_DESCRIBE, "hers") == GROUP
    )
    assert codes(wire.call("FindCoordinator", 3, key="hers", key_type=1)) == {TRANSACTION}
    borrowed = batch(b"{}", producer_id=producer["producer_id"], epoch=5, sequence=0)
    assert wire.produce("mine.t", borrowed).error_code == TRANSACTION

    assert [each.name for each in wire.call("Metadata", 12, topics=None).topics] == ["mine.t"]
    assert [each.group_id for each in wire.call("ListGroups", 5).groups] == ["g"]
    assert [each.transactional_id for each in wire.call("ListTransactions", 1).transaction_states] == ["x"]
    assert len(log_in(admin).call("ListGroups", 5).groups) == 2

    (known,) = owner.call("Metadata", 12, topics=[{"name": SECRET}]).topics
    by_id = [{"name": None, "topic_id": known.topic_id}]
    for answer in (wire.call("Metadata", 12, topics=by_id), wire.call("DeleteTopics", 6, topics=by_id)):
        assert TOPIC in codes(answer) and "secret" not in str(answer)

    assert len(known.partitions) == 1 and owner.values(SECRET) == [b'{"n": 1}']
    stored = owner.call("OffsetFetch", 7, group_id="hers", topics=None)
    assert stored.topics[0].partitions[0].committed_offset == 1
    assert owner.call("EndTxn", 3, **producer, committed=True).error_code == 0


def test_each_right_opens_only_its_own_calls(admin):
    admin.produce(SECRET, [{"n": 1}])
    see = {"Metadata", "ListOffsets", "OffsetForLeaderEpoch", "DescribeConfigs", "OffsetFetch"}
    expected = {
        "read": see | {"Fetch", "OffsetCommit", "TxnOffsetCommit", "DescribeProducers"},
        "write": see | {"Produce", "CreateTopics", "AddPartitionsToTxn"},
        "admin": set(calls()[TOPIC]),
    }
    spans = advertised(admin)
    for right, opened in expected.items():
        wire = log_in(add_user(admin, right + "er", f"{right} {SECRET}"))
        answers = {
            api: wire.call(api, spans[key_of(api)][-1], **fields)
            for api, fields in calls(SECRET, right, right)[TOPIC].items()
        }
        assert {api for api, answer in answers.items() if TOPIC not in codes(answer)} == opened
    nobody = log_in(add_user(admin, "nobody"))
    assert nobody.call("InitProducerId", 4, transactional_id=None).error_code == CLUSTER
    assert nobody.call("Heartbeat", 4, group_id="free").error_code == GROUP


def test_creation_views_and_hints_keep_to_the_grants(admin):
    admin.produce(SECRET, [{"n": 1}])
    admin.run("view", "pub.all", "--sql", f"SELECT * FROM {SECRET} WHERE n > 0")
    user = add_user(admin, "ada", "read pub.*", "write web.new", "admin web.secrets")
    wire = log_in(user)
    wanted = [{"name": name} for name in ("pub.new", "web.other", "web.new")]
    made = wire.call("Metadata", 12, topics=wanted, allow_auto_topic_creation=True)
    assert [each.error_code for each in made.topics] == [TOPIC, TOPIC, 0]
    assert "pub.new" not in admin.run("tables")

    missing = wire.call(
        "DescribeConfigs", 4, resources=[{"resource_type": 2, "resource_name": "web.secrets"}]
    )
    assert missing.results[0].error_message == 'there is no topic "web.secrets"'
    outward = {"name": "web.secrets", "num_partitions": 1, "replication_factor": 1}
    outward["configs"] = [{"name": "tarn.publish", "value": "elsewhere"}]
    assert TOPIC in codes(wire.call("CreateTopics", 7, topics=[outward]))

    assert wire.fetch("pub.all").error_code == TOPIC
    grant(admin, "ada", f"read {SECRET}")
    assert [message.value() for message in user.consume("pub.all")] == [b'{"n": 1}']


def test_a_pattern_takes_in_only_what_its_user_may_read(admin):
    for topic in ("web.a", "web.b"):
        admin.create(topic)
    consumer = add_user(admin, "ada", "read web.a", "write web.b").consumer(
        "g", {"group.protocol": "consumer"}
    )
    consumer.subscribe(["^web.*"])
    wait_until(lambda: consumer.poll(0.05) or consumer.assignment())
    assert [each.topic for each in consumer.assignment()] == ["web.a"]
    consumer.close()


def test_changes_of_grants_reach_open_connections(admin):
    admin.create(SECRET)
    wire = log_in(add_user(admin, "ada", "read web.*"))
    fetches = 'tarn_kafka_requests_total{api="Fetch"}'
    wire.send("Fetch", 12, **fetch_fields(SECRET, max_wait_ms=60000))
    wait_until(lambda: admin.metrics()[fetches] == 1)
    revoke(admin, "ada", "read web.*")
    admin.produce(SECRET, [{"n": 1}])
    (partition,) = wire.fetched()
    assert (partition.error_code, records_of(partition.records)) == (TOPIC, [])
    assert admin.request("DELETE", "/api/v1/users/ada").ok
    assert wire.next_frame() is None


def test_the_first_user_shuts_out_clients_that_are_connected(node):
    wire = Wire(node)
    assert wire.call("Metadata", 12, topics=None).topics == []
    assert Wire(node).call("SaslHandshake", 1, mechanism="PLAIN").error_code == 34
    secure(node)
    wire.send("Metadata", 12, topics=None)
    assert wire.next_frame() is None


# ---- Owners ----


def may_use(user, name):
    wire = log_in(user)
    no_producer = {"transactional_id": name, "producer_id": -1}
    answers = wire.call("Heartbeat", 4, group_id=name), wire.call("EndTxn", 3, **no_producer)
    return [not codes(answer) & {GROUP, TRANSACTION} for answer in answers]


def test_an_owner_outlasts_a_kill_and_ends_with_its_user_or_its_group(admin):
    admin.create(SECRET)
    ada, bob = (add_user(admin, name, "read,write web.*") for name in ("ada", "bob"))
    for name in ("one", "two"):
        begin_work(log_in(ada), SECRET, name, name)
    admin.restart()
    assert [may_use(user, "one") for user in (bob, admin, ada)] == [[False] * 2, [True] * 2, [True] * 2]
    assert codes(log_in(admin).call("DeleteGroups", 2, groups_names=["two"])) == {0}
    assert may_use(bob, "two") == [True, False]
    assert admin.request("DELETE", "/api/v1/users/ada").ok
    assert may_use(add_user(admin, "ada", "read,write other.*"), "one") == [False, False]
    assert may_use(bob, "one") == [True, True]
    for name in ("tarn-load/web.secret/id/1", "tarn-cdc/1", "tarn-flow/1", "tarn-mirror.m", "redrive#1"):
        assert may_use(bob, name) == [False, False]


def test_names_from_before_the_users_go_to_the_first_who_may_use_their_topics(node):
    node.create(SECRET)
    begin_work(Wire(node), SECRET, "old", "old")
    secure(node)
    users = [add_user(node, f"u{n}", text) for n, text in enumerate(["admin other.*", *["admin web.*"] * 2])]
    assert [may_use(user, "old") for user in users] == [[False] * 2, [True] * 2, [False] * 2]


# ---- SASL ----


def test_logins_that_are_wrong_malformed_or_too_large(admin):
    user = add_user(admin, "ada", has_password=True)
    for method in ("sha256", "sha512"):
        assert scram(Wire(admin), "ada", password_of("ada"), method, nonce_prefix="mine").error_code == 0
    refusals = [scram(Wire(admin), name, "a wrong password") for name in ("ada", "nobody")]
    assert [(each.error_code, each.error_message) for each in refusals] == [
        (AUTHENTICATION, "the user or the password is wrong")
    ] * 2
    malformed = {
        "PLAIN": ["", "ada", "\0ada", "\0ada\0wrong", f"\0ada\0{user.token}\0", f"admin\0ada\0{user.token}"],
        "SCRAM-SHA-256": [
            "",
            "n,,",
            "n,,n=ada",
            "n,,n=a=,r=x",
            "p=tls-unique,,n=ada,r=x",
            "n,a=admin,n=ada,r=x",
        ],
        "OAUTHBEARER": ["", "n,,\1auth=Bearer \1\1", "n,,\1auth=Basic x\1\1"],
    }
    for mechanism, messages in malformed.items():
        for message in messages:
            wire = Wire(admin)
            assert authenticate(wire, mechanism, message).error_code == AUTHENTICATION, message
            assert wire.next_frame() is None
    unknown = Wire(admin).call("SaslHandshake", 1, mechanism="GSSAPI")
    assert (unknown.error_code, set(unknown.mechanisms)) == (33, {*MECHANISMS, "OAUTHBEARER"})
    assert Wire(admin).call("SaslHandshake", 0, mechanism="PLAIN").error_code == 35
    assert Wire(admin).call("SaslAuthenticate", 2, auth_bytes=b"").error_code == 34
    assert log_in(user).call("SaslHandshake", 1, mechanism="PLAIN").error_code == 34

    wire = Wire(admin)
    wire.socket.sendall(struct.pack(">i", 4001))
    assert wire.next_frame() is None
    wire = Wire(admin)
    wire.socket.sendall(frame("ApiVersions", 0) * 9)
    assert [wire.next_frame() is None for _ in range(9)] == [False] * 8 + [True]
    assert "a wrong password" not in admin.log() and user.token not in admin.log()


def test_a_large_request_may_follow_the_login_at_once(admin):
    admin.create("t")
    wire = Wire(admin)
    assert wire.call("SaslHandshake", 1, mechanism="PLAIN").error_code == 0
    login = frame("SaslAuthenticate", 2, auth_bytes=f"\0admin\0{password_of('admin')}".encode())
    wire.socket.sendall(login + frame("Produce", 9, **produce_fields("t", batch(b"x" * 50_000))))
    assert wire.receive("SaslAuthenticate", 2).error_code == wire.produced().error_code == 0


@pytest.mark.slow
def test_a_silent_stranger_is_closed(admin):
    stranger, user = Wire(admin), log_in(admin)
    assert stranger.next_frame() is None
    assert user.call("ApiVersions", 3).error_code == 0


# ---- Stock clients, over SASL_SSL ----


@pytest.fixture
def ada(tmp_path):
    node = TlsNode(tmp_path / "node")
    try:
        node.start()
        yield add_user(secure(node), "ada", "read,write web.*", has_password=True)
        assert not node.problem()
    finally:
        node.close()


def test_confluent_kafka(ada):
    ways = [{"sasl.mechanism": name, "sasl.password": password_of("ada")} for name in MECHANISMS]
    for way in ways:
        ada.produce("web.t", [way["sasl.mechanism"]], way)
    producer = ada.producer({"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda _: (ada.token, 4e9)})
    producer.produce("web.t", b"OAUTHBEARER")
    assert producer.flush(30) == 0
    producer = ada.producer({"transactional.id": "x"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("web.t", b"in a transaction")
    producer.commit_transaction(30)

    consumer, values = ada.consumer("g", ways[2]), []
    consumer.subscribe(["web.t"])
    wait_until(
        lambda: values.extend(m.value().decode() for m in consumer.consume(9, 0.05)) or len(values) >= 5
    )
    consumer.close()
    assert values == [*MECHANISMS, "OAUTHBEARER", "in a transaction"]
    with pytest.raises(KafkaException) as refusal:
        ada.create("other.t")
    assert refusal.value.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    assert "lacks the grant write on other.t" in refusal.value.args[0].str()


def test_kafka_python(ada):
    settings = {"bootstrap_servers": ada.broker, "security_protocol": "SASL_SSL", "ssl_cafile": ada.ca}
    settings |= {"sasl_plain_username": "ada", "sasl_plain_password": password_of("ada")}
    for mechanism in MECHANISMS:
        producer = kafka.KafkaProducer(**settings, sasl_mechanism=mechanism)
        producer.send("web.t", mechanism.encode()).get(30)
        producer.close()
    settings |= {"group_id": "g", "auto_offset_reset": "earliest", "consumer_timeout_ms": 30000}
    consumer = kafka.KafkaConsumer("web.t", **settings, sasl_mechanism=MECHANISMS[2])
    assert [next(consumer).value.decode() for _ in MECHANISMS] == MECHANISMS
    consumer.close()


@pytest.mark.slow
def test_java(ada, tmp_path):
    def settings(mechanism):
        module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
        path = tmp_path / f"{mechanism}.properties"
        path.write_text(
            f"security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n"
            f"ssl.truststore.type=PEM\nssl.truststore.location={ada.ca}\n"
            f"sasl.jaas.config=org.apache.kafka.common.security.{module}LoginModule required "
            f'username="ada" password="{password_of("ada")}";\n'
        )
        return ["--command-config", str(path)]

    for mechanism in MECHANISMS:
        java_tool("console-producer", ada.broker, "--topic", "web.t", *settings(mechanism), stdin=mechanism)
    reading = ["--topic", "web.t", "--from-beginning", "--max-messages", "3", *settings(MECHANISMS[2])]
    assert java_tool("console-consumer", ada.broker, *reading).split() == MECHANISMS
    denied = java_tool("topics", ada.broker, "--delete", "--topic", "web.t", *settings("PLAIN"), status=1)
    assert "lacks the grant admin on web.t" in denied
