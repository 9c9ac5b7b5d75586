import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.Stores;

/**
 * Usage: StreamsCounter BROKER FROM TO STATE_FOLDER
 *
 * <p>Copies JSON records until it is killed, and adds "nth": how many their "user" has had so far.
 */
public class StreamsCounter {
    private static final ObjectMapper JSON = new ObjectMapper();

    private static ObjectNode parse(String text) {
        try {
            return (ObjectNode) JSON.readTree(text);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static String user(String record) {
        return parse(record).get("user").asText();
    }

    private static String count(String user, String record, String previous) {
        return parse(record).put("nth", parse(previous).path("nth").asInt() + 1).toString();
    }

    /** Nothing reads these. They make the other kinds of internal topic. */
    private static void addWindowsAndJoins(KStream<String, String> records, KTable<String, String> users) {
        var minute = Duration.ofMinutes(1);
        records.groupByKey().windowedBy(TimeWindows.ofSizeWithNoGrace(minute)).count();
        records.join(records, (left, right) -> left, JoinWindows.ofTimeDifferenceWithNoGrace(minute));
        records.toTable().join(users, StreamsCounter::user, (record, user) -> record);
    }

    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        KStream<String, String> records = builder.stream(arguments[1]);
        // With no cache, every record gives a result.
        var store = Materialized.<String, String>as(Stores.persistentKeyValueStore("users")).withCachingDisabled();
        var users = records.groupBy((key, record) -> user(record)).aggregate(() -> "{}", StreamsCounter::count, store);
        users.toStream().to(arguments[2]);
        addWindowsAndJoins(records.filter((key, record) -> key.length() == 1), users);

        var settings = new Properties();
        settings.put("application.id", "counter");
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("repartition.purge.interval.ms", 1000);
        settings.put("state.dir", arguments[3]);
        var streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }
}
