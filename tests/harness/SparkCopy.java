import org.apache.spark.sql.SparkSession;

/**
 * Usage: SparkCopy BROKER TOPIC FOLDER
 *
 * <p>Streams a topic's values to text files in FOLDER/out, until it is killed.
 */
public class SparkCopy {
    public static void main(String[] arguments) throws Exception {
        var session = SparkSession.builder()
                .master("local[2]")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.testing.reservedMemory", 0) // or it refuses a small heap
                .config("spark.ui.enabled", false)
                .getOrCreate();
        session.sparkContext().setLogLevel("WARN");
        session.readStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", arguments[0])
                .option("subscribe", arguments[1])
                .option("startingOffsets", "earliest")
                .load()
                .selectExpr("string(value)")
                .writeStream()
                .format("text")
                .option("checkpointLocation", arguments[2] + "/checkpoint")
                .start(arguments[2] + "/out")
                .awaitTermination();
    }
}
