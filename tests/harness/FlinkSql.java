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
 * Usage: FlinkSql FOLDER ROWS STATEMENT...
 *
 * <p>One statement is a SELECT of one column of text. It runs beside those after it, while every
 * other is waited for. The rows that stand at its end, or once there are ROWS of them, go to
 * FOLDER/rows. It is an error to retract a row that is not there.
 */
public class FlinkSql {
    public static void main(String[] arguments) throws Exception {
        var environment = TableEnvironment.create(GlobalConfiguration.loadConfiguration(arguments[0]));
        int wanted = Integer.parseInt(arguments[1]);
        TableResult query = null;
        for (String statement : List.of(arguments).subList(2, arguments.length)) {
            TableResult result = environment.executeSql(statement);
            if (statement.startsWith("SELECT")) {
                query = result;
            } else {
                result.await();
            }
        }
        List<String> rows = new ArrayList<>();
        try (var changes = query.collect()) {
            while (rows.size() != wanted && changes.hasNext()) {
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
