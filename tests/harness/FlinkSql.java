import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Usage: FlinkSql FOLDER STATEMENT...
 *
 * <p>The last statement selects one column of text from a bounded stream. The rows that stand at
 * its end go to FOLDER/rows. It is an error to retract a row that is not there.
 */
public class FlinkSql {
    public static void main(String[] arguments) throws Exception {
        var environment = TableEnvironment.create(GlobalConfiguration.loadConfiguration(arguments[0]));
        TableResult result = null;
        for (String statement : List.of(arguments).subList(1, arguments.length)) {
            result = environment.executeSql(statement);
        }
        List<String> rows = new ArrayList<>();
        try (var changes = result.collect()) {
            while (changes.hasNext()) {
                Row change = changes.next();
                String row = change.getFieldAs(0);
                if (change.getKind() == RowKind.INSERT || change.getKind() == RowKind.UPDATE_AFTER) {
                    rows.add(row);
                } else if (!rows.remove(row)) {
                    throw new IllegalStateException("this row is retracted but absent: " + row);
                }
            }
        }
        Files.write(Path.of(arguments[0], "rows"), rows);
    }
}
