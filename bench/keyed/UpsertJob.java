import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.JsonParserRowDataDeserializationSchema;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.Collector;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/**
 * One Flink process that upserts a topic into an Iceberg table.
 *
 * <p>Usage: UpsertJob BROKER TOPIC TABLE_FOLDER, with Flink's config.yaml in the working folder.
 * Each line of input is a number of records. Once the table has that many, the line is echoed to
 * the file "committed".
 */
public class UpsertJob {
    private static final AtomicLong recordsRead = new AtomicLong();

    /**
     * Reads records as SQL's upsert-kafka connector does. In SQL, Flink would also keep every row
     * in its state, which this sink has no use for.
     */
    static class Changes implements KafkaRecordDeserializationSchema<RowData> {
        private final InternalTypeInfo<RowData> type;
        private final DeserializationSchema<RowData> json;

        Changes(RowType row) {
            type = InternalTypeInfo.of(row);
            json = new JsonParserRowDataDeserializationSchema(
                    row, type, false, false, TimestampFormat.ISO_8601);
        }

        @Override
        public void open(DeserializationSchema.InitializationContext context) throws Exception {
            json.open(context);
        }

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<RowData> out)
                throws IOException {
            boolean deletes = record.value() == null;
            RowData row = json.deserialize(deletes ? record.key() : record.value());
            row.setRowKind(deletes ? RowKind.DELETE : RowKind.UPDATE_AFTER);
            out.collect(row);
            recordsRead.incrementAndGet();
        }

        @Override
        public TypeInformation<RowData> getProducedType() {
            return type;
        }
    }

    public static void main(String[] arguments) throws Exception {
        var hadoop = new org.apache.hadoop.conf.Configuration();
        hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // No checksum files.
        TableLoader loader = TableLoader.fromHadoopTable("file://" + arguments[2], hadoop);
        loader.open();
        Table table = loader.loadTable();

        Configuration config = GlobalConfiguration.loadConfiguration(".");
        StreamGraph job = plan(config, arguments[0], arguments[1], loader, table);
        var cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(config)
                .setNumSlotsPerTaskManager(job.getExecutionConfig().getParallelism())
                .build());
        cluster.start();
        JobID id = cluster.submitJob(job).get().getJobID();
        cluster.requestJobResult(id).whenComplete((result, error) -> System.exit(1));

        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            while (recordsRead.get() < Long.parseLong(line)) {
                Thread.sleep(20);
            }
            long checkpoint = cluster.triggerCheckpoint(id, CheckpointType.CONFIGURED).get();
            while (committedCheckpoint(table) < checkpoint) {
                Thread.sleep(50);
            }
            Files.writeString(Path.of("committed"), line);
        }
        System.exit(0);
    }

    private static StreamGraph plan(
            Configuration config, String broker, String topic, TableLoader loader, Table table) {
        KafkaSource<RowData> source = KafkaSource.<RowData>builder()
                .setBootstrapServers(broker)
                .setTopics(topic)
                .setDeserializer(new Changes(FlinkSchemaUtil.convert(table.schema())))
                .setProperty("commit.offsets.on.checkpoint", "false")
                .setProperty("register.consumer.metrics", "false")
                .setProperty("receive.buffer.bytes", "-1")
                .build();
        var environment = new StreamExecutionEnvironment(config);
        FlinkSink.forRowData(environment.fromSource(source, WatermarkStrategy.noWatermarks(), topic))
                .tableLoader(loader)
                .equalityFieldColumns(List.of("id"))
                .upsert(true)
                .append();
        return environment.getStreamGraph();
    }

    private static long committedCheckpoint(Table table) {
        table.refresh();
        Snapshot snapshot = table.currentSnapshot();
        return snapshot == null
                ? 0
                : Long.parseLong(snapshot.summary().get("flink.max-committed-checkpoint-id"));
    }
}
